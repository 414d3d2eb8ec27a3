"""The mapping language: `etlMapping.yaml`, and the few keys that point it at the lake."""

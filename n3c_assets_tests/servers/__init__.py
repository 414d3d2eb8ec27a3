"""Real servers on loopback, one module each, for tests, benchmarks and `make services`."""

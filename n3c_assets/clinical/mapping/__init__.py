"""From source codes to standard concepts, and from coded events to OMOP tables."""

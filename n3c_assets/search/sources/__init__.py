"""The graphs that mappings read: Gen3 commons and lake datasets."""

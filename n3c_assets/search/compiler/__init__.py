"""Turning mappings into SQL over a graph."""

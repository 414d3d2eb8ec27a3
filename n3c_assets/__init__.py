"""The ingestion platform of a biomedical data commons."""

__version__ = "0.1.0"

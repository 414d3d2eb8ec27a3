"""The ingestion platform of a biomedical data commons."""

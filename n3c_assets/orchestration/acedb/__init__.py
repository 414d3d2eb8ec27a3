"""The ACeDB part of the asset graph."""

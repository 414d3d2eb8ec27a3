"""Search indices as assets."""

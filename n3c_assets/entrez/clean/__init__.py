"""Normalising any table in a way that can be undone, cell for cell."""

"""Fetching every record of a query from the E-utilities."""

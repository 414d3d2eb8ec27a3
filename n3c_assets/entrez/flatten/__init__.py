"""Turning XML and JSON records into a main table and child tables."""

"""Joining two tables, and integrating databases and queries into one record set."""

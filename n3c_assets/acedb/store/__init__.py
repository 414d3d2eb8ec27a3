"""The database: its tables in the lake, and the ways in which facts get into them."""

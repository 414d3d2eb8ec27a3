"""From `.ace` files to a fact log, without looking at the database."""

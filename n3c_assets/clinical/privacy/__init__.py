"""What may be released, decided by the catalogue's privacy classes."""

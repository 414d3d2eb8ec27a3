"""Keys: 53 bits of a keyed SHA-256 above the partner id, made unique by a ledger."""

"""The stored tables, and SQL for reading them as of a transaction."""

from n3c_assets.core.findings import QUARANTINE_COLUMNS

# The end of a fact that has not been retracted.
OPEN = 2**62
# The end of a row that a later row restates, with an earlier stamp or from another paragraph.
VOID = -OPEN

# A name is an object's first, one that it was given later, or an alias.
FIRST, LATER, ALIAS = "first", "later", "alias"
TEMP_TABLES = ("_temp_components", "_temp_allocations")

_ID, _TEXT = "BIGINT", "VARCHAR"
COLUMNS = {
    "_names": {
        "fact": _ID,
        "entity": _ID,
        "key": "BLOB",
        "class": _TEXT,
        "name": _TEXT,
        "kind": _TEXT,
        "tx": _ID,
        "origin": "TINYINT",
    },
    "_facts": {
        "fact": _ID,
        "object": _ID,
        "entity": _ID,
        "attribute": _TEXT,
        "slot": "INTEGER",
        "value": _TEXT,
        "ref": _ID,
        "tx": _ID,
        "origin": "TINYINT",
        "position": _ID,
        "far_position": _ID,
    },
    "_retractions": {"fact": _ID, "until": _ID},
    "_locatables": {
        "fact": _ID,
        "object": _ID,
        "entity": _ID,
        "kind": _TEXT,
        "attribute": _TEXT,
        "min": _ID,
        "max": _ID,
        "strand": _TEXT,
        "method": _ID,
        "score": _TEXT,
        "note": _TEXT,
        "target": _ID,
        "target_min": _ID,
        "target_max": _ID,
        "target_strand": _TEXT,
        "murmur_bin": _ID,
        "tx": _ID,
    },
    "_temp_components": {"temp_id": "BLOB", "entity": _ID},
    "_temp_allocations": {"temp_id": _TEXT, "entity": _ID},
    "_genes": {
        "entity": _ID,
        **dict.fromkeys(("id", "public_name", "sequence_name", "species", "status"), _TEXT),
        **dict.fromkeys(("biotype", "gene_class", "description"), _TEXT),
        **dict.fromkeys(("synonyms", "alleles", "strains", "papers"), f"{_TEXT}[]"),
    },
    "_quarantine": QUARANTINE_COLUMNS,
    "transactions": {"tx": _ID, "stamp": _TEXT, "time": "TIMESTAMP", "curator": _TEXT},
    "imports": {
        "applied_ms": _ID,
        "kind": _TEXT,
        "file": _TEXT,
        "sha256": _TEXT,
        "models_sha256": _TEXT,
        "lines": _ID,
        "blank": _ID,
        "stored": _ID,
        "ignored": _ID,
        "quarantined": _ID,
    },
}


def with_ends(table: str, retractions: str = "_retractions") -> str:
    """A table's rows with `until`, the transaction that retracted each."""
    return f"""(SELECT f.*, coalesce(r.until, {OPEN}) AS until FROM {table} f
        LEFT JOIN (SELECT fact, min(until) AS until FROM {retractions} GROUP BY fact) r USING (fact)
        WHERE r.until IS DISTINCT FROM {VOID})"""


def as_of(table: str, tx: int | None = None, retractions: str = "_retractions") -> str:
    """The rows that hold after a transaction, or now."""
    if tx is None:
        return f"(SELECT * FROM {table} ANTI JOIN {retractions} USING (fact))"
    ended = f"(SELECT fact FROM {retractions} WHERE until <= {tx})"
    return f"(SELECT * FROM {table} ANTI JOIN {ended} USING (fact) WHERE tx <= {tx})"


def named(tx: int | None = None) -> str:
    """The objects that exist after a transaction, or now, each with its name."""
    return f"(SELECT * FROM {as_of('_names', tx)} WHERE kind <> '{ALIAS}')"

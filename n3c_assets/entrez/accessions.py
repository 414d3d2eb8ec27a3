"""The shapes of NCBI's accessions."""

import re
from collections import Counter
from collections.abc import Sequence

# From the finest entity to the coarsest, which is also the order in which keys are preferred.
PATTERNS = {
    "run": r"[SED]RR\d+",
    "experiment": r"[SED]RX\d+",
    "assembly": r"GC[AF]_\d+(?:\.\d+)?",
    "biosample": r"SAM(?:N|D|E[AG]?)\d+",
    "sample": r"[SED]RS\d+",
    "geo_sample": r"GSM\d+",
    "bioproject": r"PRJ[NED][A-Z]\d+",
    "study": r"[SED]RP\d+",
    "geo_series": r"GSE\d+",
    "submission": r"[SED]RA\d+",
}
_ANY = re.compile("|".join(f"(?P<{kind}>{shape})" for kind, shape in PATTERNS.items()), re.I)
_ENOUGH = 0.9


def accession_kind(values: Sequence[str]) -> str | None:
    """The entity that nearly all of a column's sampled values name, if there is one."""
    kinds = [found.lastgroup for value in values if (found := _ANY.fullmatch(value))]
    return next((k for k, n in Counter(kinds).items() if n >= _ENOUGH * len(values)), None)


def preference(kind: str | None) -> int:
    """Lower for the column that makes the better key."""
    return list(PATTERNS).index(kind) if kind else len(PATTERNS)

"""Short lists of source values, such as sexes or routes, and their concepts as SQL."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cache

from n3c_assets.clinical.mapping.fixes import Fixes
from n3c_assets.core.files import shipped_rows
from n3c_assets.core.sql import literal, literals

_LONGEST_SEARCHED = 60


@cache
def _shipped() -> dict[str, dict[str, int]]:
    sets: dict[str, dict[str, int]] = defaultdict(dict)
    for row in shipped_rows(__file__, "value_sets.csv"):
        sets[row["value_set"]] |= dict.fromkeys(row["values"].split("|"), int(row["concept_id"]))
    return dict(sets)


def looked_up(text: str, table: Mapping[str, int] | Mapping[str, str]) -> str:
    """What the table gives for the expression `text`, or NULL."""
    if not table:
        return "NULL::BIGINT"
    found = ", ".join(literal(v) if isinstance(v, str) else str(v) for v in table.values())
    if len(table) <= _LONGEST_SEARCHED:
        return f"[{found}][list_position([{literals(table)}], {text})]"
    # A cast to an enum is one hash look-up, though a slow one for a value that it lacks.
    return f"[{found}][enum_code(try_cast({text} AS ENUM({literals(table)}))) + 1::BIGINT]"


class ValueSets:
    def __init__(self, fixes: Fixes) -> None:
        self._fixes = fixes

    def __call__(self, name: str, text: str, otherwise: int | str | None = 0) -> str:
        """The concept for the expression `text`, in any letter case. A site's maps come first."""
        local = {value.lower(): id_ for value, id_ in self._fixes.values(name).items()}
        found = looked_up(f"lower(trim({text}))", _shipped()[name] | local)
        return found if otherwise is None else f"coalesce({found}, {otherwise})"

"""What cleaning decided. Restoring needs only this, as `plan.json`, and the tables."""

from typing import Literal

from n3c_assets.core.lake import Record

PLAN_FORMAT = 1
PLAN_FILE = "plan.json"
# The cells of sparse columns, and the cells that an alias or look-up spells differently.
SPARSE, SPELLINGS = "sparse", "spellings"

Fate = Literal["kept", "sparse", "alias", "one_to_one", "many_to_one"]


class Column(Record):
    name: str
    heading: str
    fate: Fate = "kept"
    # The column that this one is an alias of, or whose look-up holds it.
    source: str = ""
    # What a sparse column holds wherever the long table has no cell.
    filler: str | None = None
    filled: int = 0
    distinct: int = 0


class Size(Record):
    rows: int
    columns: int
    # Before compression.
    bytes: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns


class Plan(Record):
    format: int = PLAN_FORMAT
    rows: int
    # The column of `main` and the long tables that numbers the input's rows from 1.
    row_column: str
    columns: tuple[Column, ...]
    has_header: bool = True
    # Best first.
    keys: tuple[tuple[str, ...], ...]
    # By its key column, the name of each look-up table.
    lookups: dict[str, str]
    # Determinant and dependent, where a dependency holds but chance would explain it.
    coincidences: tuple[tuple[str, str], ...] = ()
    # The input's Arrow schema, in base 64.
    arrow_schema: str
    input_bytes: int = 0
    tables: dict[str, Size] = {}

    @property
    def share_saved(self) -> float:
        kept = sum(size.bytes for size in self.tables.values())
        return 1 - kept / self.input_bytes if self.input_bytes else 0

    def with_fate(self, *fates: Fate) -> list[Column]:
        return [column for column in self.columns if column.fate in fates]

    def in_lookup(self, key: str) -> list[str]:
        return [c.name for c in self.with_fate("one_to_one", "many_to_one") if c.source == key]

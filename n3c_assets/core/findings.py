"""What a stage reports: findings for people, and the balance of its rows."""

from typing import Literal

from n3c_assets.core.lake import Record

Severity = Literal["error", "warn", "info"]
# How many line numbers a finding lists.
LINES_SHOWN = 10

# Every domain publishes refused input as the table `rows` of a dataset `quarantine/<source>`.
QUARANTINE_COLUMNS = {
    "source": "VARCHAR",
    "file": "VARCHAR",
    "line": "BIGINT",
    "raw": "VARCHAR",
    "reason": "VARCHAR",
}


class Finding(Record):
    """One thing to know or fix. It holds counts, names and line numbers, never patient values."""

    severity: Severity
    rule: str
    message: str
    remedy: str = ""
    table: str = ""
    file: str = ""
    lines: tuple[int, ...] = ()
    count: int = 0

    @property
    def place(self) -> str:
        if not self.lines:
            return self.file
        more = ", …" if self.count > len(self.lines) else ""
        noun = "lines" if len(self.lines) > 1 else "line"
        return f"{self.file} {noun} {', '.join(map(str, self.lines))}{more}".strip()

    def __str__(self) -> str:
        place = f"{self.place}: " if self.place else ""
        return f"{place}{self.message} {self.remedy}".strip()


class Balance(Record):
    """Where a table's rows went. Each figure is counted on its own, never derived from the rest."""

    table: str
    rows_in: int
    rows_out: int
    quarantined: int = 0
    suppressed: int = 0
    merged: int = 0
    fanned_out: int = 0

    @property
    def holds(self) -> bool:
        accounted = self.rows_out + self.quarantined + self.suppressed + self.merged
        return self.rows_in + self.fanned_out == accounted


class Listing(Record):
    """A small titled table for people, as in `n3c status`."""

    title: str
    rows: list[dict[str, str | int | float | None]]

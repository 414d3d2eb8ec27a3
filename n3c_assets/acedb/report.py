"""What an import or a patch did."""

from typing import Self

from n3c_assets.acedb.reading.sources import Source
from n3c_assets.acedb.staging import Lines
from n3c_assets.acedb.store.database import Counts
from n3c_assets.core.findings import LINES_SHOWN
from n3c_assets.core.lake import Record
from n3c_assets.core.text import counted

_DESTINATIONS = ("blank", "stored", "ignored", "quarantined")


class FileReport(Record):
    name: str
    # It was applied before, and so not again.
    is_repeat: bool = False
    lines: int = 0
    blank: int = 0
    stored: int = 0
    ignored: int = 0
    quarantined: int = 0
    refusals: tuple[tuple[int, str], ...] = ()
    cut: tuple[int, ...] = ()

    @classmethod
    def of(cls, source: Source, parts: list[Lines]) -> Self:
        return cls(
            name=source.name,
            lines=source.lines,
            refusals=tuple(refusal for part in parts for refusal in part.refusals)[:LINES_SHOWN],
            cut=tuple(line for part in parts for line in part.cut)[:LINES_SHOWN],
            **{name: sum(getattr(part, name) for part in parts) for name in _DESTINATIONS},
        )

    def line_counts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("lines", *_DESTINATIONS)}

    def refusal_lines(self) -> list[str]:
        shown = [f"{self.name} line {line}: {reason}" for line, reason in self.refusals]
        is_cut_short = len(shown) == LINES_SHOWN < self.quarantined
        return shown + [f"{self.name}: {self.quarantined:,} lines in all."] * is_cut_short

    def __str__(self) -> str:
        if self.is_repeat:
            return f"{self.name}: applied before; nothing changed."
        parts = (f"{count:,} {name}" for name in _DESTINATIONS if (count := getattr(self, name)))
        return f"{self.name}: {counted(self.lines, 'line')}: {', '.join(parts) or 'empty'}."


class Report(Record):
    files: tuple[FileReport, ...]
    counts: Counts
    excised: int = 0
    # The label, class and name of each allocation.
    minted: tuple[tuple[str, str, str], ...] = ()
    # For a dry run.
    difference: tuple[str, ...] = ()

    def summary(self) -> list[str]:
        counts = self.counts
        lines = list(map(str, self.files))
        if all(file.is_repeat for file in self.files):
            return lines
        lines.append(
            f"Facts: {counts.logged:,} read, {counts.added:,} new, {counts.merged:,} merged with "
            f"others, {counts.retracted:,} retracted."
        )
        lines.append(
            f"Temp IDs: {counts.temp_ids:,} for {counted(counts.components, 'new component')}, "
            f"{counts.components - counts.temp_ids:,} saved; {counts.allocated:,} for allocations; "
            f"{self.excised:,} excised."
        )
        return lines + [
            f"Minted {kind} {name} for {label or 'an unlabelled header'}."
            for label, kind, name in self.minted
        ]

    def warnings(self) -> list[str]:
        lines = [line for file in self.files for line in file.refusal_lines()]
        if lines:
            lines.append(
                "See the quarantined lines: n3c sql \"FROM quarantine.rows WHERE source = 'ace'\""
            )
        return lines + [
            f"{file.name} line {line}: // starts a comment even inside quotes, so the text ends "
            r"there. Write \/\/ to keep it."
            for file in self.files
            for line in file.cut
        ]

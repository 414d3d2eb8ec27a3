"""Collecting a mapping file's mistakes and warnings, so that they are reported together."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Finding, Severity
from n3c_assets.core.settings import nearest
from n3c_assets.core.text import counted
from n3c_assets.search.language.tree import Entry, Text

_CHOICES_SHOWN = 12


@dataclass
class Problems:
    file: str
    findings: list[Finding] = field(default_factory=list)

    def mistake(self, place: Text | Entry, message: str) -> None:
        self._add("error", place, message)

    def warn(self, place: Text | Entry, message: str) -> None:
        self._add("warn", place, message)

    def unknown(self, name: Text, what: str, valid: Iterable[str]) -> None:
        """A mistake that suggests the nearest valid name, or else lists some."""
        names = sorted(valid)
        more = ", …" if len(names) > _CHOICES_SHOWN else ""
        choices = f" (choose from {', '.join(names[:_CHOICES_SHOWN])}{more})" if names else ""
        self.mistake(name, f"{name!r} is not {what}{nearest(name, names) or choices}.")

    def _add(self, severity: Severity, place: Text | Entry, message: str) -> None:
        lines = (place.line,) if place.line else ()
        self.findings.append(
            Finding(severity=severity, rule="mapping", message=message, file=self.file, lines=lines)
        )

    def listed(self, severity: Severity) -> list[Finding]:
        distinct = dict.fromkeys(f for f in self.findings if f.severity == severity)
        return sorted(distinct, key=lambda finding: finding.lines)

    def raise_mistakes(self) -> None:
        if mistakes := self.listed("error"):
            lines = "".join(f"  {mistake}\n" for mistake in mistakes)
            raise InputError(
                f"The mapping has {counted(len(mistakes), 'mistake')}:\n{lines}",
                "Nothing was built. Correct the file and run again.",
            )

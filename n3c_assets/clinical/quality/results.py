"""Judging: a measured check, set against its threshold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from n3c_assets.clinical.catalogue import TABLES
from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.quality.counts import Measured
from n3c_assets.clinical.quality.database import NO_VOCABULARY
from n3c_assets.clinical.quality.rules import FIRST_GATE_RULES, RULES, Check, Level
from n3c_assets.clinical.quality.settings import GateSettings, Override, QualitySettings
from n3c_assets.clinical.sources import source_model
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.core.settings import nearest
from n3c_assets.core.text import counted

Status = Literal["pass", "fail", "error", "not-applicable"]


class Observed(NamedTuple):
    check: Check
    measured: Measured
    # What the threshold is compared with, where that is not the percentage, and its wording.
    score: float | None = None
    detail: str = ""


class Result(NamedTuple):
    check: Check
    measured: Measured
    status: Status
    level: Level
    threshold: float | None
    note: str
    detail: str

    @property
    def is_problem(self) -> bool:
        return self.status in ("fail", "error") and self.level != "off"

    @property
    def lacks_vocabulary(self) -> bool:
        return self.measured.error == NO_VOCABULARY

    @property
    def amount(self) -> str:
        """What was found, in words, with the counts beside the percentage."""
        violated, denominator = self.measured[:2]
        unit = self.check.rule.unit
        if violated is None or not denominator or not unit:
            return self.measured.error or self.detail
        limit = f", over the limit of {self.threshold:g}%" if self.threshold else ""
        share = f"{violated:,} of {counted(denominator, unit)} ({percent(violated, denominator)})"
        return f"{share}{limit}. {self.detail}".strip()


def percent(part: float, whole: float) -> str:
    share = 100 * part / whole if whole else 0
    if 0 < share < 0.1 or 99.9 < share < 100:
        return "<0.1%" if share < 1 else ">99.9%"
    return f"{share:.1f}%".replace(".0%", "%")


class Changes(NamedTuple):
    """What the settings say of a rule in one place."""

    level: Level | None = None
    threshold: float | None = None
    note: str = ""


@dataclass(frozen=True)
class Policy:
    """The levels and thresholds in force for one site."""

    # From the least specific to the most.
    overrides: Sequence[Override] = ()

    @classmethod
    def load(cls, project: Project, site: str) -> "Policy":
        gate = project.settings(GateSettings)
        own = [check.name for check in project.settings(QualitySettings).checks]
        for override in gate.rules:
            _verify(override, [*RULES, *FIRST_GATE_RULES, *own])
        first = Override(rule="quarantined_rows", threshold=gate.most_quarantined_percent)
        fitting = [first, *(o for o in gate.rules if o.site.lower() in ("", site.lower()))]
        return cls(sorted(fitting, key=lambda o: (bool(o.site), bool(o.field), bool(o.table))))

    def terms(self, check: Check) -> tuple[Level, float | None, str]:
        changed = self.changes(check.rule.name, check.table, check.field)
        threshold = check.threshold if changed.threshold is None else changed.threshold
        return changed.level or check.rule.level, threshold, changed.note or check.note

    def changes(self, rule: str, table: str, field: str = "") -> Changes:
        level, threshold, note = Changes()
        for override in self.overrides:
            if (
                override.rule == rule
                and override.table.lower() in ("", table)
                and override.field.lower() in ("", field)
            ):
                level, note = override.level or level, override.note or note
                threshold = threshold if override.threshold is None else override.threshold
        return Changes(level, threshold, note)

    def judge(self, observations: Iterable[Observed]) -> list[Result]:
        results = []
        for observed in observations:
            level, threshold, note = self.terms(observed.check)
            check, measured, _, detail = observed
            if measured.error == NO_VOCABULARY and level == "error":
                level = "warn"
            status = _status(observed, threshold or 0)
            results.append(Result(check, measured, status, level, threshold, note, detail))
        return results


def _verify(override: Override, rules: list[str]) -> None:
    table, field = override.table.lower(), override.field.lower()
    columns = [c for name, t in TABLES.items() if table in ("", name) for c in t.columns]
    tables = list(TABLES)
    if table and override.rule in (*FIRST_GATE_RULES, "quarantined_rows"):
        tables = [name for cdm in Cdm for name in source_model(cdm).tables]
    for kind, name, known in (
        ("rule", override.rule, rules),
        ("table", table, tables),
        ("field", field, columns),
    ):
        if name not in known and (name or kind == "rule"):
            raise InputError(
                f"gate.rules names the unknown {kind} {name}{nearest(name, known)}.",
                "Correct it in n3c.toml.",
            )


def _status(observed: Observed, threshold: float) -> Status:
    rule, measured = observed.check.rule, observed.measured
    if measured.inapplicable:
        return "not-applicable"
    if measured.error:
        return "fail" if rule.name in ("cdmTable", "cdmField") else "error"
    if observed.score is not None:
        return "fail" if observed.score > threshold else "pass"
    violated, denominator = measured.violated or 0, measured.denominator or 0
    if denominator < rule.least_rows:
        return "not-applicable"
    if not threshold:
        return "fail" if violated else "pass"
    if rule.origin == "dqd":
        # DQD's own arithmetic, in which 7 of 100 is a little over 7%.
        return "fail" if denominator and violated / denominator * 100 > threshold else "pass"
    return "fail" if 100 * violated > threshold * denominator else "pass"

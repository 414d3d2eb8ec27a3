"""A submission's scorecard: the small summary that every page and Dagster check is made from."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from n3c_assets.clinical.quality.comparisons import Figure, figures
from n3c_assets.clinical.quality.measuring import Measures
from n3c_assets.clinical.quality.results import Result
from n3c_assets.core.lake import Record

_CHARTED = ("birth_month", "birth_year", "visit_year")


class Tally(NamedTuple):
    """Numbers of checks. Those that do not apply or are off are in none of them."""

    passed: int = 0
    warnings: int = 0
    errors: int = 0
    not_run: int = 0

    @property
    def failed(self) -> int:
        return self.warnings + self.errors

    @property
    def judged(self) -> int:
        return self.passed + self.failed

    @property
    def tone(self) -> str:
        return (
            "error" if self.errors else "warn" if self.warnings else "pass" if self.passed else ""
        )


class Failure(NamedTuple):
    id: str
    rule: str
    table: str
    place: str
    level: str
    amount: str
    note: str
    query: str


class Wording(NamedTuple):
    title: str
    category: str
    origin: str
    meaning: str
    remedy: str


class Scorecard(Record):
    total: Tally
    by_category: dict[str, Tally]
    by_rule: dict[str, Tally]
    # By `<table>/<category>`.
    by_table: dict[str, Tally]
    wordings: dict[str, Wording]
    failures: list[Failure]
    rows: dict[str, int]
    charts: dict[str, dict[int, int]]
    figures: dict[str, Figure]
    # The rows of the release that drift was measured against.
    rows_before: dict[str, int] | None = None
    # Since the site's previous submission: the ids of new failures, and the failures that ended.
    new: list[str] | None = None
    resolved: list[Failure] = []


def _column(result: Result) -> str:
    if result.lacks_vocabulary:
        return "not_run"
    return (
        "passed" if result.status == "pass" else "errors" if result.level == "error" else "warnings"
    )


def _tallies(keys: Sequence[str], columns: Sequence[str]) -> dict[str, Tally]:
    counts = Counter(zip(keys, columns, strict=True))
    return {
        key: Tally(*(counts[key, name] for name in Tally._fields)) for key in dict.fromkeys(keys)
    }


def make_scorecard(results: Sequence[Result], measures: Measures) -> Scorecard:
    judged = [r for r in results if r.level != "off" and r.status != "not-applicable"]
    columns, rules = [_column(result) for result in judged], [r.check.rule for r in judged]
    failing = [result for result in judged if result.is_problem and not result.lacks_vocabulary]
    return Scorecard(
        total=_tallies([""] * len(judged), columns).get("", Tally()),
        by_category=_tallies([rule.category for rule in rules], columns),
        by_rule=_tallies([rule.name for rule in rules], columns),
        by_table=_tallies([f"{r.check.table}/{r.check.rule.category}" for r in judged], columns),
        wordings={
            rule.name: Wording(rule.title, rule.category, rule.origin, rule.meaning, rule.remedy)
            for rule in dict.fromkeys(rules)
        },
        failures=[_failure(result) for result in sorted(failing, key=lambda r: r.level)],
        rows={table: rows for table, rows in measures.profile.rows.items() if rows},
        charts={name: measures.profile.values.get(name, {}) for name in _CHARTED},
        figures=figures(measures),
    )


def _failure(result: Result) -> Failure:
    check = result.check
    amount = f"It could not run. {result.amount}" if result.status == "error" else result.amount
    return Failure(
        check.id,
        check.rule.name,
        check.table,
        check.place,
        result.level,
        amount,
        result.note,
        result.measured.query,
    )


def with_changes(card: Scorecard, previous: Scorecard) -> Scorecard:
    earlier, now = ({failure.id for failure in one.failures} for one in (previous, card))
    resolved = [failure for failure in previous.failures if failure.id not in now]
    return card.model_copy(update={"new": sorted(now - earlier), "resolved": resolved})

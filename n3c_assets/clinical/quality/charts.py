"""The bars of each chart. Templates draw them in CSS, so pages need no script."""

from calendar import month_abbr
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from n3c_assets.clinical.quality.history import Entry
from n3c_assets.clinical.quality.scorecards import Scorecard
from n3c_assets.clinical.zip_names import today

_MOST_BARS = 12


class Bar(NamedTuple):
    label: str
    value: int
    is_held: bool = False

    @property
    def short(self) -> str:
        if self.value < 1000:
            return str(self.value)
        divisor, suffix = (1e6, "M") if self.value >= 999_500 else (1e3, "k")
        scaled = self.value / divisor
        return f"{scaled:.{1 if scaled < 9.95 else 0}f}{suffix}"


class Chart(NamedTuple):
    title: str
    bars: list[Bar]
    most_labels: int = _MOST_BARS


def cohort_charts(card: Scorecard) -> list[Chart]:
    months = card.charts["birth_month"]
    charts = [
        Chart("Persons by decade of birth", _periods(card.charts["birth_year"], 10)),
        Chart(
            "Persons by month of birth",
            [Bar(month_abbr[n], months.get(n, 0)) for n in range(1, 13)],
        ),
        Chart("Visits by year", _periods(card.charts["visit_year"], 1)),
    ]
    return [chart for chart in charts if any(bar.value for bar in chart.bars)]


def _periods(by_year: Mapping[int, int], years: int) -> list[Bar]:
    """The latest periods up to now, and one bar each for all before them and after them."""
    if not by_year:
        return []
    last = min(max(by_year), today().year) // years
    first = max(min(min(by_year) // years, last), last - _MOST_BARS + 3)
    counts: Counter[int] = Counter()
    for year, count in by_year.items():
        counts[min(max(year // years, first - 1), last + 1)] += count
    bars = [Bar(str(period * years), counts[period]) for period in range(first, last + 1)]
    before, after = Bar("older", counts[first - 1]), Bar("later", counts[last + 1])
    return [before] * bool(before.value) + bars + [after] * bool(after.value)


def trend_charts(entries: Mapping[int, Entry]) -> list[Chart]:
    """Persons, rows and failing checks in the latest submissions."""
    latest = list(entries.values())[-_MOST_BARS:]
    series = {
        "Persons": [entry.persons for entry in latest],
        "Rows": [entry.rows for entry in latest],
        "Failing checks": [entry.total.failed for entry in latest],
    }
    return [
        Chart(
            title,
            [
                Bar(str(entry.dated), value, not entry.is_passed)
                for entry, value in zip(latest, values, strict=True)
            ],
            most_labels=4,
        )
        for title, values in series.items()
    ]

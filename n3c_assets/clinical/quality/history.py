"""A site's stored quality results: the dataset `quality/site_<id>`."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import orjson

from n3c_assets.clinical.quality.comparisons import Figure
from n3c_assets.clinical.quality.measuring import Measures
from n3c_assets.clinical.quality.results import Result
from n3c_assets.clinical.quality.scorecards import Scorecard, Tally
from n3c_assets.clinical.site_data import SiteOmop, site_omop
from n3c_assets.clinical.sites import Site, list_sites
from n3c_assets.core.lake import Contents, Dataset, Lake, Record, StoredFile, Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import file_literal

_COLUMNS = {
    "site": "VARCHAR",
    "submission": "BIGINT",
    **dict.fromkeys(["check_id", "rule", "origin", "category", "table_name"], "VARCHAR"),
    **dict.fromkeys(["field", "concept", "status", "level"], "VARCHAR"),
    "violated": "BIGINT",
    "denominator": "BIGINT",
    "threshold": "DOUBLE",
    **dict.fromkeys(["detail", "note", "query"], "VARCHAR"),
}


class Entry(Record):
    """One judged submission, in brief."""

    dated: date
    # When the next submission is expected by the site's own word.
    promised: date | None
    is_passed: bool
    persons: int
    rows: int
    total: Tally
    figures: dict[str, Figure]
    # The released submission that drift was measured against; 0 if there was none.
    baseline: int
    # The version of the site's OMOP tables that was judged; 0 if it was not recorded.
    omop_version: int = 0
    # Digests of what was measured and of the results, so that a rerun changes nothing.
    measured: str
    judged: str


@dataclass(frozen=True)
class History:
    lake: Lake
    dataset: Dataset | None
    entries: dict[int, Entry]

    @classmethod
    def of(cls, lake: Lake, dataset: Dataset | None) -> "History":
        stored = dataset.meta.items() if dataset else ()
        entries = {int(number): Entry.model_validate(entry) for number, entry in stored}
        return cls(lake, dataset, dict(sorted(entries.items())))

    def _read(self, name: str) -> bytes | None:
        file = self.dataset.files.get(name) if self.dataset else None
        return self.lake.path(file).read_bytes() if file else None

    def measures(self, submission: int) -> Measures | None:
        data = self._read(f"measures_{submission}")
        return Measures.model_validate_json(data) if data else None

    def scorecard(self, submission: int) -> Scorecard | None:
        data = self._read(f"scorecard_{submission}")
        return Scorecard.model_validate_json(data) if data else None

    @property
    def last_passed(self) -> Entry | None:
        return next((entry for entry in reversed(self.entries.values()) if entry.is_passed), None)


def dataset_name(site: Site) -> str:
    return f"quality/site_{site.id}"


def open_history(project: Project, site: Site) -> History:
    return History.of(project.lake, project.lake.current(dataset_name(site)))


def earlier_omop(project: Project, site: Site, history: History, number: int) -> SiteOmop | None:
    """The tables of a judged submission, unless they were pruned."""
    entry = history.entries.get(number)
    return site_omop(project, site, entry.omop_version) if entry and entry.omop_version else None


def open_histories(project: Project, sites: Sequence[Site]) -> dict[Site, History]:
    datasets = project.lake.currents([dataset_name(site) for site in sites])
    return {site: History.of(project.lake, datasets.get(dataset_name(site))) for site in sites}


def peer_figures(project: Project, site: Site) -> list[dict[str, Figure]]:
    """The figures of the last submission that passed, for each other site that takes part."""
    others = [
        other for other in list_sites(project) if other.id != site.id and not other.is_withdrawn
    ]
    histories = open_histories(project, others).values()
    return [entry.figures for history in histories if (entry := history.last_passed)]


def store_results(
    project: Project,
    site: Site,
    submission: int,
    entry: Entry,
    measures: Measures,
    card: Scorecard,
    results: Sequence[Result],
) -> None:
    lake, name = project.lake, dataset_name(site)
    new = {
        f"measures_{submission}": lake.put_bytes(
            name, measures.model_dump_json().encode(), ".json"
        ),
        f"scorecard_{submission}": lake.put_bytes(name, card.model_dump_json().encode(), ".json"),
        f"results_{submission}": _write_results(project, site, submission, results),
    }

    def with_submission(current: Dataset | None) -> Contents:
        known = current or Contents()
        files = known.files | new
        parts = tuple(file for key, file in files.items() if key.startswith("results_"))
        return Contents(
            tables={"results": Table(columns=_COLUMNS, files=parts)},
            files=files,
            meta=known.meta | {str(submission): entry.model_dump(mode="json")},
        )

    lake.update(name, with_submission)


def _write_results(
    project: Project, site: Site, submission: int, results: Sequence[Result]
) -> StoredFile:
    def row(result: Result) -> bytes:
        check, found = result.check, result.measured
        values = (
            *(site.abbreviation, submission, check.id, check.rule.name, check.rule.origin),
            *(check.rule.category, check.table, check.field, check.concept),
            *(result.status, result.level, found.violated, found.denominator, result.threshold),
            *(found.inapplicable or found.error or result.detail, result.note, found.query),
        )
        return orjson.dumps(dict(zip(_COLUMNS, values, strict=True)))

    with project.lake.scratch() as scratch, project.connect() as connection:
        path = scratch / "results.json"
        path.write_bytes(b"\n".join(map(row, results)))
        query = f"FROM read_ndjson({file_literal(path)}, columns = {_COLUMNS})"
        return project.lake.write_table(connection, dataset_name(site), query).files[0]

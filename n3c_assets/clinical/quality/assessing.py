"""Measuring a site's converted submission, unless that was done, and judging it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES
from n3c_assets.clinical.quality.comparisons import (
    PERSONS_LOST,
    drift,
    figures,
    lab_ranges,
    outliers,
)
from n3c_assets.clinical.quality.database import Database, Relation, vocabulary_relations
from n3c_assets.clinical.quality.history import History, peer_figures
from n3c_assets.clinical.quality.measuring import Measures, measure
from n3c_assets.clinical.quality.own_checks import RELEASED_PERSONS, own_checks
from n3c_assets.clinical.quality.results import Observed, Policy, Result
from n3c_assets.clinical.quality.rules import Check
from n3c_assets.clinical.quality.scorecards import Scorecard, make_scorecard, with_changes
from n3c_assets.clinical.quality.settings import QualitySettings
from n3c_assets.clinical.quality.sql_checks import sql_checks
from n3c_assets.clinical.quality.thresholds import checks_for
from n3c_assets.clinical.site_data import SiteOmop, site_released
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.vocabulary import current_vocabulary
from n3c_assets.clinical.zip_names import today
from n3c_assets.core.fingerprints import fingerprint
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project

# Conversion gives every table its columns, types and keys, and the first gate reports on them.
_ASSURED = ("cdmTable", "cdmField", "isPrimaryKey", "wrongType")


class Assessment(NamedTuple):
    measures: Measures
    results: list[Result]
    card: Scorecard
    baseline: int
    inputs: str


def _is_assured(check: Check) -> bool:
    if check.table not in CLINICAL_TABLES or check.rule.name in _ASSURED:
        return True
    column = CLINICAL_TABLES[check.table].columns.get(check.field)
    return check.rule.name in ("isForeignKey", "cdmDatatype") and bool(column and column.holds_key)


def site_checks(project: Project) -> list[Check]:
    settings = project.settings(QualitySettings)
    folder = project.path(settings.thresholds) if settings.thresholds else None
    checks = [*checks_for(project, "5.4", folder), *own_checks(settings, "5.4")]
    return [*(check for check in checks if not _is_assured(check)), *sql_checks(settings)]


def converted_database(
    project: Project, tables: Mapping[str, Table], released_persons: Table | None = None
) -> Database:
    relations = vocabulary_relations(current_vocabulary(project))
    relations |= {name: Relation.of(table) for name, table in tables.items()}
    if released_persons:
        # A person who is now suppressed was still sent, so these two keep every row.
        pair = {RELEASED_PERSONS: released_persons, PERSONS_LOST.argument: tables["person"]}
        relations |= {n: Relation({"person_id": "BIGINT"}, t.rows, t) for n, t in pair.items()}
    return Database(relations, today(), has_unique_keys=True)


def observations(checks: Sequence[Check], measures: Measures) -> Iterator[Observed]:
    yield from (Observed(check, measures.checks[check.id]) for check in checks)
    yield from lab_ranges(measures.profile)


def assess(
    project: Project, site: Site, omop: SiteOmop, history: History, policy: Policy
) -> Assessment:
    number, released = omop.notes.submission.number, site_released(project, site)
    entry, stored = history.entries.get(number), history.measures(number)
    baseline = released.notes.submission.number if released else 0
    # A released submission that is judged again keeps its comparison with the one before.
    is_released = baseline == number
    if is_released:
        baseline = entry.baseline if entry else 0
    checks, vocabulary = site_checks(project), current_vocabulary(project)
    counted = "\n".join(check.id + check.argument for check in checks)
    inputs = fingerprint(
        project, omop.version, vocabulary and vocabulary.version, baseline, counted
    )
    if stored and entry and entry.measured == inputs:
        measures = stored
    else:
        persons = released.tables["person"] if released and not is_released else None
        database = converted_database(project, omop.tables, persons)
        measures = measure(project, database, [*checks, PERSONS_LOST] if persons else checks)
        if is_released and stored and PERSONS_LOST.id in stored.checks:
            measures.checks[PERSONS_LOST.id] = stored.checks[PERSONS_LOST.id]
    if PERSONS_LOST.id in measures.checks:
        checks.append(PERSONS_LOST)
    before = history.measures(baseline)
    results = policy.judge(
        [
            *observations(checks, measures),
            *(drift(measures, before.profile) if before else ()),
            *outliers(figures(measures), peer_figures(project, site)),
        ]
    )
    card = make_scorecard(results, measures)
    if before:
        card = card.model_copy(update={"rows_before": before.profile.rows})
    if previous := history.scorecard(max((n for n in history.entries if n < number), default=0)):
        card = with_changes(card, previous)
    return Assessment(measures, results, card, baseline, inputs)

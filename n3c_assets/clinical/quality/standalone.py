"""`n3c check`: whether the default gate would hold an extract, with no project."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, TABLES
from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.gate import first_gate, quality_findings, site_policy
from n3c_assets.clinical.parsing import parse_zip
from n3c_assets.clinical.quality.as_sent import outside_file, read_as_sent
from n3c_assets.clinical.quality.assessing import converted_database, observations
from n3c_assets.clinical.quality.database import Database, Relation
from n3c_assets.clinical.quality.dqd_checks import columns_of
from n3c_assets.clinical.quality.dqd_json import dq_result
from n3c_assets.clinical.quality.measuring import Measures, measure
from n3c_assets.clinical.quality.own_checks import own_checks
from n3c_assets.clinical.quality.results import Result
from n3c_assets.clinical.quality.rules import Check, default_check
from n3c_assets.clinical.quality.scorecards import Scorecard, make_scorecard
from n3c_assets.clinical.quality.settings import QualitySettings
from n3c_assets.clinical.quality.thresholds import checks_for
from n3c_assets.clinical.screening import screen
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.sources import source_model
from n3c_assets.clinical.sources.model import Source
from n3c_assets.clinical.verdicts import Outcome, Verdict
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.clinical.zip_names import today
from n3c_assets.core.engine import records
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.project import Project

VERSIONS = ("5.3", "5.4")


class Request(NamedTuple):
    path: Path
    cdm: Cdm = Cdm.OMOP
    # By default it is told from the columns.
    version: str | None = None
    thresholds: Path | None = None
    vocabulary: Path | None = None


class Checked(NamedTuple):
    name: str
    version: str
    verdict: Verdict
    results: list[Result]
    card: Scorecard
    dq_result: bytes

    @property
    def fatal(self) -> list[Result]:
        """DQD's fatal checks that failed or, for a fault in the data, could not run."""
        problems = (result for result in self.results if result.is_problem)
        return [r for r in problems if r.check.rule.is_fatal and not r.lacks_vocabulary]


class _Read(NamedTuple):
    database: Database
    version: str
    checks: list[Check]
    measures: Measures
    findings: Sequence[Finding]
    balances: Sequence[Balance]


def check_extract(request: Request) -> Checked:
    started = datetime.now().astimezone()
    site = Site(id=1, abbreviation="extract", name="", cdm=request.cdm, folder="extract")
    with Project.temporary() as project, project.connect():
        read = (_as_sent if request.cdm is Cdm.OMOP else _converted)(project, site, request)
        source = _cdm_source(project, read.database)
        policy = site_policy(project, site, read.database.has_vocabulary)
    results = policy.judge(observations(read.checks, read.measures))
    # Which site made the extract is not known here.
    found = [finding for finding in read.findings if finding.rule != "other_site"]
    persons = sum(
        b.rows_out for b in read.balances if b.table == source_model(site.cdm).person_table
    )
    findings = (*first_gate(policy, found, read.balances, persons), *quality_findings(results))
    is_held = any(finding.severity == "error" for finding in findings)
    verdict = Verdict(
        submission=0,
        outcome=Outcome.HELD if is_held else Outcome.PASSED,
        findings=findings,
        balances=tuple(read.balances),
    )
    # ARES files results under these, so they stand in for what CDM_SOURCE does not say.
    name = request.path.resolve().name.removesuffix(".zip")
    usual = {"cdm_source_name": name, "cdm_source_abbreviation": name, "cdm_version": read.version}
    source = {**usual, "cdm_release_date": today(), **source}
    document = dq_result(results, source, started, datetime.now().astimezone())
    return Checked(
        name, read.version, verdict, results, make_scorecard(results, read.measures), document
    )


def _checks(project: Project, request: Request, version: str) -> list[Check]:
    own = own_checks(project.settings(QualitySettings), version)
    return [*checks_for(project, version, request.thresholds), *own]


def _as_sent(project: Project, site: Site, request: Request) -> _Read:
    parsed, tables = read_as_sent(project, site, request.path, request.vocabulary)
    database = Database(tables, today())
    version = request.version or _version(tables, _cdm_source(project, database))
    checks = _checks(project, request, version)
    source = Source(site, source_model(site.cdm), parsed.tables, None)
    probes = {name: list(_probes(source, name)) for name in source.sent if source.has_rows(name)}
    extra = (probe for listed in probes.values() for probe in listed)
    # A probe has an id of its own, and shares its counts with the equal check of DQD.
    measures = measure(project, database, [*checks, *extra])
    suspects = {
        name
        for name, listed in probes.items()
        if not listed
        or any(measures.checks[probe.id].violated != 0 for probe in listed)
        or any(f.read.unread_rows or f.read.malformed_rows for f in source.sent[name].files)
    }
    findings, balances = _screen(project, source, request.path, suspects)
    return _Read(database, version, checks, measures, [*parsed.findings, *findings], balances)


def _probes(source: Source, name: str) -> Iterator[Check]:
    """Checks that, if none finds a row, prove that screening would keep all of a table."""
    table = source.model.tables[name]
    if any(parent.chosen_by for parent in table.parents) or not (table.key or name == "death"):
        return
    yield default_check("isPrimaryKey", name, (*table.key, "person_id")[0], "probe")
    for column in table.needed_columns:
        yield default_check("isRequired", name, column, "probe")
    for column, parent, _ in table.parents:
        yield default_check("isForeignKey", name, column, "probe", f"{parent}.{parent}_id")


def _screen(
    project: Project, source: Source, path: Path, suspects: set[str]
) -> tuple[list[Finding], list[Balance]]:
    """Screen, as ingestion does, the suspect tables and those that their faults could reach."""
    names = [name for name in source.model.tables if source.has_rows(name)]
    parents = {
        name: {
            other
            for p in source.model.tables[name].parents
            for other in names
            if p.table in ("", other)
        }
        for name in names
    }
    for _ in names:
        suspects |= {name for name in names if parents[name] & suspects}
    needed = suspects.union(*(parents[name] for name in suspects))
    for _ in names:
        needed = needed.union(*(parents[name] for name in needed))
    part = Source(source.site, source.model, {name: source.sent[name] for name in needed}, None)
    screened = screen(project, part, outside_file(path))
    balances = []
    for name in sorted(names):
        rows, result = source.sent[name].rows_read, screened.get(name)
        refused, merged = (result.quarantined.rows, result.merged) if result else (0, 0)
        kept = rows - refused - merged
        balances.append(
            Balance(table=name, rows_in=rows, rows_out=kept, quarantined=refused, merged=merged)
        )
    return [f for result in screened.values() for f in result.quarantined.findings], balances


def _converted(project: Project, site: Site, request: Request) -> _Read:
    # Imported here, as an OMOP extract does without them.
    from n3c_assets.clinical.conversion import convert
    from n3c_assets.clinical.keys.hashing import SITE_KEY_SECRET, key_maker

    if request.version == "5.3":
        raise InputError(
            f"A {site.cdm} extract is converted to CDM 5.4.", "Leave out --cdm-version."
        )
    checks = [check for check in _checks(project, request, "5.4") if check.table in CLINICAL_TABLES]
    archive = outside_file(request.path)
    parsed = parse_zip(project, site, archive, {})
    if not parsed.tables:
        raise InputError(
            f"{request.path} holds no {site.cdm} table.",
            "Name each file after its table, or give another --cdm.",
        )
    vocabulary = load_vocabulary(project, request.vocabulary) if request.vocabulary else None
    source = Source(site, source_model(site.cdm), parsed.tables, vocabulary)
    converted = convert(project, source, archive, key_maker(project, SITE_KEY_SECRET, site.id))
    database = converted_database(project, converted.tables)
    measures, findings = measure(project, database, checks), [*parsed.findings, *converted.findings]
    return _Read(database, "5.4", checks, measures, findings, converted.balances)


def _cdm_source(project: Project, database: Database) -> dict[str, object]:
    if "cdm_source" not in database.tables:
        return {}
    query = database.tables["cdm_source"].query(project.lake)
    with project.connect() as connection:
        rows = records(connection, f"{query} ORDER BY _file, _line LIMIT 1")
    return {k: v for row in rows for k, v in row.items() if v is not None and k[0] != "_"}


def _version(tables: Mapping[str, Relation], source: Mapping[str, object]) -> str:
    """The version that has more of the columns; else CDM_SOURCE's; else that with fewer absent."""
    sent = {(name, column) for name in tables.keys() & TABLES for column in tables[name].columns}

    def fit(version: str) -> tuple[int, bool, int, str]:
        expected = {(name, c) for name in tables.keys() & TABLES for c in columns_of(name, version)}
        is_declared = version in str(source.get("cdm_version"))
        return len(sent & expected), is_declared, -len(expected - sent), version

    return max(VERSIONS, key=fit)

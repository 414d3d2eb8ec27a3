"""`n3c check`: whether the default gate would hold an extract, with no project."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from n3c_assets.clinical.catalogue import CLINICAL_TABLES, TABLES
from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.gate import first_gate, quality_findings, site_policy
from n3c_assets.clinical.parsing import Parsed, parse_zip
from n3c_assets.clinical.quality.as_sent import outside_file, read_as_sent
from n3c_assets.clinical.quality.assessing import converted_database, observations
from n3c_assets.clinical.quality.counts import Measured
from n3c_assets.clinical.quality.database import Database, Relation
from n3c_assets.clinical.quality.dqd_checks import columns_of
from n3c_assets.clinical.quality.dqd_json import dq_result
from n3c_assets.clinical.quality.foresight import foresee_screening, probes
from n3c_assets.clinical.quality.measuring import Measures, measure
from n3c_assets.clinical.quality.own_checks import EVENTS, own_checks
from n3c_assets.clinical.quality.results import Observed, Policy, Result
from n3c_assets.clinical.quality.rules import RULES, Check, default_check
from n3c_assets.clinical.quality.scorecards import Scorecard, make_scorecard
from n3c_assets.clinical.quality.settings import QualitySettings
from n3c_assets.clinical.quality.thresholds import checks_for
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

if TYPE_CHECKING:
    from n3c_assets.clinical.conversion import Converted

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
    measures = measure(project, database, [*checks, *probes(source)])
    measures.checks.update(_after_remapping(project, site, request, parsed, measures))
    findings, balances = foresee_screening(project, source, request.path, measures)
    return _Read(database, version, checks, measures, [*parsed.findings, *findings], balances)


def _convert(
    project: Project, site: Site, path: Path, parsed: Parsed, vocabulary: Path | None
) -> "Converted":
    # Imported here, as most OMOP extracts do without them.
    from n3c_assets.clinical.conversion import convert
    from n3c_assets.clinical.keys.hashing import SITE_KEY_SECRET, key_maker

    loaded = load_vocabulary(project, vocabulary) if vocabulary else None
    source = Source(site, source_model(site.cdm), parsed.tables, loaded)
    return convert(
        project, source, outside_file(path), key_maker(project, SITE_KEY_SECRET, site.id)
    )


def _after_remapping(
    project: Project, site: Site, request: Request, parsed: Parsed, measures: Measures
) -> dict[str, Measured]:
    """Ingestion replaces concepts by the standard ones that they map to, which may lift a hold."""
    unmapped = [default_check("unmappedConcepts", table, c) for table, (c, _) in EVENTS.items()]
    results = Policy().judge(Observed(check, measures.checks[check.id]) for check in unmapped)
    failing = (
        result.check._replace(rule=RULES["nonStandardConcepts"])
        for result in results
        if result.status == "fail"
    )
    if not any(measures.checks[check.id].violated for check in failing):
        return {}
    try:
        converted = _convert(
            project, site, request.path, parsed, request.vocabulary or request.path
        )
    except InputError:
        # An extract's own vocabulary may be too faulty to load.
        if request.vocabulary:
            raise
        return {}
    return measure(project, converted_database(project, converted.tables), unmapped).checks


def _converted(project: Project, site: Site, request: Request) -> _Read:
    if request.version == "5.3":
        raise InputError(
            f"A {site.cdm} extract is converted to CDM 5.4.", "Leave out --cdm-version."
        )
    checks = [check for check in _checks(project, request, "5.4") if check.table in CLINICAL_TABLES]
    parsed = parse_zip(project, site, outside_file(request.path), {})
    if not parsed.tables:
        raise InputError(
            f"{request.path} holds no {site.cdm} table.",
            "Name each file after its table, or give another --cdm.",
        )
    converted = _convert(project, site, request.path, parsed, request.vocabulary)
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

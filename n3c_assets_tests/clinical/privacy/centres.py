"""Projects with one site, `abc`, whose faulty test data the gate lets through."""

from dataclasses import dataclass, field
from itertools import count

from n3c_assets.clinical.pipeline import ingest
from n3c_assets.clinical.quality.rules import RULES
from n3c_assets.clinical.releases.access import pinned_schemas
from n3c_assets.clinical.site_data import site_released
from n3c_assets.clinical.sites import add_site, find_site
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.clinical.zip_names import today
from n3c_assets.core.project import Project
from n3c_assets.core.query import run_query
from n3c_assets_tests.clinical.extracts import write_zip

THIS_YEAR = today().year
LENIENT_GATE = {
    "rules": [
        {"rule": name, "level": "warn"} for name, rule in RULES.items() if rule.level == "error"
    ]
}


@dataclass
class Centre:
    project: Project
    numbers: count = field(default_factory=count)

    @classmethod
    def create(cls, folder, *, concepts=(), **settings):
        project = Project.create(folder / "project", {"gate": LENIENT_GATE, **settings})
        add_site(project, "abc", "omop", name="Quixote General", partner_id=77)
        if concepts:
            load_vocabulary(project, write_zip(folder / "athena.zip", dict(concepts)))
        return cls(project)

    @property
    def site(self):
        return find_site(self.project, "abc")

    def zip(self, tables, dated=None):
        name = f"omop_{dated or today():%Y%m%d}_{next(self.numbers)}.zip"
        return write_zip(self.project.home.parent / name, tables)

    def submit(self, tables, dated=None, site="abc", outcome="passed"):
        verdict = ingest(self.project, site, self.zip(tables, dated))
        assert verdict.outcome == outcome, verdict.errors
        return self

    def rows(self, query, release=None, override=""):
        pinned = pinned_schemas(self.project, query, release, override)
        with run_query(self.project, query, pinned) as found:
            return found.fetchall()

    def column(self, query, **options):
        return [value for (value,) in self.rows(query, **options)]

    def suppressed(self, set_name):
        counts = site_released(self.project, self.site).notes.sets[set_name].suppressed
        return {(one.table, one.column, one.reason): one.count for one in counts}


def concept(concept_id, code, name="A concept", domain="Measurement", vocabulary="LOINC"):
    return {
        "concept_id": concept_id,
        "concept_name": name,
        "domain_id": domain,
        "vocabulary_id": vocabulary,
        "concept_class_id": "Any",
        "standard_concept": "S",
        "concept_code": code,
    }


def condition(condition_id, person_id, concept_id, day="2021-03-14", **fields):
    ids = {"condition_occurrence_id": condition_id, "person_id": person_id}
    usual = {"condition_start_date": day, "condition_type_concept_id": 32817}
    return {**ids, "condition_concept_id": concept_id, **usual, **fields}

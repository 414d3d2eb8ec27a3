"""A small vocabulary, and a way to convert a few rows with it and look at the result."""

from itertools import count

from n3c_assets.clinical.sites import add_site, list_sites
from n3c_assets.clinical.stages import convert_site, parse_site, receive
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.core.project import Project
from n3c_assets_tests.clinical.extracts import write_zip

# Id, domain, vocabulary, code, S (standard) or U (retired), and class. Ids below 1000 are made up.
CONCEPTS = """
    201826 Condition SNOMED 44054006 S|101 Condition ICD10CM E11.9 -|102 Condition ICD10CM E11.22 -
    103 Condition SNOMED 709044004 S|104 Observation ICD10CM Z86.16 -|105 Observation SNOMED 4171 S
    37311061 Condition SNOMED 840539006 S|106 Condition ICD9CM 250.00 -|107 Condition ICD9CM 96.71 -
    108 Procedure ICD9Proc 96.71 -|4230167 Procedure SNOMED 40617009 S|109 Observation CPT4 99024 S
    110 Drug CPT4 91300 -|111 Drug CVX 208 S|112 Device HCPCS E0431 S|113 Drug NDC 00002168201 -
    114 Drug RxNorm 861007 S|1503297 Drug RxNorm 6809 S Ingredient|115 Drug RxNorm 86 S Ingredient
    116 Drug RxNorm 861748 S|3016723 Measurement LOINC 2160-0 S|706163 Measurement LOINC 94500-6 S
    117 Observation LOINC 71802-3 S|118 Answer LOINC LA30189-7 S|119 Condition SNOMED 1901 U
    120 Condition SNOMED 1902 U|121 Condition ICD10CM X99.1 -|122 Condition ICD9CM 1.23 -
    123 Condition ICD9CM 12.3 -|124 Type Type 38000177 U|32838 Type Type OMOP4976911 S
    125 Unit UCUM 10*-3.[iU]/L S|8923 Unit UCUM [iU]/L S|8752 Unit UCUM mm/h S
    126 Condition SNOMED 1903 U|3025315 Measurement LOINC 29463-7 S
    127 Condition ICD9CM 389 -"""
MAPS_TO = {101: [201826], 102: [201826, 103], 104: [105], 106: [201826], 107: [103], 108: [4230167]}
MAPS_TO |= {110: [111], 113: [114], 119: [201826], 122: [103], 123: [201826], 124: [32838]}
RELATIONS = [(a, b, "Maps to") for a, targets in MAPS_TO.items() for b in targets]
RELATIONS += [(104, 37311061, "Maps to value"), (120, 119, "Concept replaced by")]
ANCESTORS = [(1503297, 114), (1503297, 116), (115, 116)]
_numbers = count(1)


def athena(path, relations=RELATIONS):
    valid = "19700101\t20991231"
    concepts = [
        f'{id_}\t"{code}" name\t{domain}\t{vocabulary}\t{"".join(kind) or "Other"}\t'
        f"{'S' * (status == 'S')}\t{code}\t{valid}\t{'U' * (status == 'U')}"
        for line in CONCEPTS.strip().replace("\n", "|").split("|")
        for id_, domain, vocabulary, code, status, *kind in [line.split()]
    ]
    dates = "valid_start_date valid_end_date invalid_reason"
    files = {
        "CONCEPT.csv": (
            "concept_id concept_name domain_id vocabulary_id concept_class_id standard_concept "
            f"concept_code {dates}",
            concepts,
        ),
        "CONCEPT_RELATIONSHIP.csv": (
            f"concept_id_1 concept_id_2 relationship_id {dates}",
            [f"{a}\t{b}\t{kind}\t{valid}\t" for a, b, kind in relations],
        ),
        "CONCEPT_ANCESTOR.csv": (
            "ancestor_concept_id descendant_concept_id min_levels_of_separation "
            "max_levels_of_separation",
            [f"{a}\t{b}\t1\t1" for a, b in ANCESTORS],
        ),
    }
    texts = {n: "\n".join(["\t".join(h.split()), *rows, ""]) for n, (h, rows) in files.items()}
    return write_zip(path, texts)


def new_project(folder, **settings):
    project = Project.create(folder / "project", settings)
    load_vocabulary(project, athena(folder / "athena.zip"))
    return project


def table(text):
    """A file from indented lines of pipe-separated fields."""
    return "\n".join(line.strip() for line in text.strip().splitlines()) + "\n"


class Converted:
    """A site's private OMOP tables, once it has sent these files. Their rows must balance."""

    def __init__(self, project, cdm, files):
        self.project = project
        known = {site.abbreviation: site for site in list_sites(project)}
        self.site = known.get(cdm) or add_site(project, cdm, cdm)
        if isinstance(files, dict):
            named = {
                f"{name}.csv" if isinstance(rows, str) else name: (
                    table(rows) if isinstance(rows, str) else rows
                )
                for name, rows in files.items()
            }
            files = write_zip(project.home.parent / f"sent_20240101_{next(_numbers)}.zip", named)
        receive(project, self.site, files)
        parse_site(project, self.site)
        self.omop = convert_site(project, self.site)
        self.balances = {balance.table: balance for balance in self.omop.notes.balances}
        assert [balance for balance in self.balances.values() if not balance.holds] == []

    def __call__(self, name, columns, where="true"):
        """Rows in the order of their source, with dates as text and lone values unwrapped."""
        rows = self.project.lake.scan(self.omop.tables[name])
        order = [c for c in self.omop.tables[name].columns if c.endswith(("concept_id", "_date"))]
        query = f"""SELECT {columns} FROM {rows} WHERE {where}
            ORDER BY _source_table, _line, {", ".join(order)}"""
        with self.project.connect() as connection:
            found = connection.execute(query).fetchall()
        plain = [tuple(str(v) if hasattr(v, "year") else v for v in row) for row in found]
        return [row if len(row) > 1 else row[0] for row in plain]

    def counts(self, rule):
        found = [finding for finding in self.omop.notes.findings if finding.rule == rule]
        return {f.table: sum(g.count for g in found if g.table == f.table) for f in found}

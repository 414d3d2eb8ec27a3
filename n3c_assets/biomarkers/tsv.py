"""BiomarkerKB's 16-column table, where the rows that share a `biomarker_id` are one record."""

from typing import NamedTuple

from n3c_assets.biomarkers.identity import Document


class Row(NamedTuple):
    biomarker_id: str
    biomarker: str
    assessed_biomarker_entity: str
    assessed_biomarker_entity_id: str
    assessed_entity_type: str
    condition: str
    condition_id: str
    exposure_agent: str
    exposure_agent_id: str
    best_biomarker_role: str
    specimen: str
    specimen_id: str
    loinc_code: str
    evidence_source: str
    evidence: str
    tag: str


_COMPONENT_TAGS = frozenset(
    {"biomarker", "assessed_biomarker_entity", "assessed_biomarker_entity_id"}
    | {"assessed_entity_type", "specimen", "loinc_code"}
)
# By namespace: the resource's name, and its page for an accession.
_RESOURCES = {
    "chebi": ("ChEBI", "http://purl.obolibrary.org/obo/CHEBI_{}"),
    "clinvar": ("ClinVar", "https://www.ncbi.nlm.nih.gov/clinvar/variation/{}"),
    "doi": ("DOI", "https://doi.org/{}"),
    "doid": ("Disease Ontology", "http://purl.obolibrary.org/obo/DOID_{}"),
    "gwas": ("GWAS", "https://www.ebi.ac.uk/gwas/search?query={}"),
    "omim": ("Online Mendelian Inheritance In Man", "https://www.omim.org/entry/{}"),
    "pubmed": ("PubMed", "https://pubmed.ncbi.nlm.nih.gov/{}"),
    "uberon": ("UBERON", "http://purl.obolibrary.org/obo/UBERON_{}"),
}


def record_from(cells: list[list[str]]) -> tuple[Document, set[str]]:
    """The record that some rows describe, and warnings about cells that it leaves out."""
    rows = [Row._make(map(str.strip, row)) for row in cells]
    first, warnings = rows[0], set()
    components: dict[tuple[str, str, str], Document] = {}
    specimens = set()
    sources = _Sources()
    record: Document = {
        "biomarker_component": [],
        "best_biomarker_role": [{"role": role} for role in _split(first.best_biomarker_role, ";")],
        "evidence_source": [],
        "citation": [],
    }
    for row in rows:
        if (row.condition_id, row.exposure_agent_id) != (
            first.condition_id,
            first.exposure_agent_id,
        ):
            warnings.add("rows of one biomarker_id differ in their condition; the first is used")
        if row.best_biomarker_role != first.best_biomarker_role and _has_other_role(row, first):
            warnings.add("rows of one biomarker_id differ in their roles; the first is used")
        if row.evidence and not row.evidence_source:
            warnings.add("a row has no evidence_source, so its evidence is left out")
        if not row.assessed_biomarker_entity_id:
            warnings.add("a row has no assessed_biomarker_entity_id, so it adds no component")
            sources.add(row, record, None)
            continue
        key = (row.biomarker, row.assessed_biomarker_entity_id, row.assessed_entity_type.lower())
        if key not in components:
            components[key] = _component(row)
        specimen = (row.specimen.lower(), row.specimen_id, row.loinc_code)
        if any(specimen) and (key, specimen) not in specimens:
            specimens.add((key, specimen))
            components[key]["specimen"].append(_specimen(row))
        sources.add(row, record, components[key])
    record["biomarker_component"] = list(components.values())
    if first.condition_id:
        record["condition"] = _subject(first.condition_id, first.condition) | {"synonyms": []}
        if first.exposure_agent_id:
            warnings.add("a row has a condition_id, so its exposure agent is left out")
    elif first.exposure_agent_id:
        record["exposure_agent"] = _subject(first.exposure_agent_id, first.exposure_agent)
    return record, warnings


def _has_other_role(row: Row, first: Row) -> bool:
    roles = _split(first.best_biomarker_role, ";")
    return any(role not in roles for role in _split(row.best_biomarker_role, ";"))


def _split(cell: str, separator: str) -> list[str]:
    return [part for part in map(str.strip, cell.split(separator)) if part]


def _resource(accession: str) -> tuple[str, str, str]:
    """The resource's name, the ID within it, and its page."""
    namespace, _, local_id = accession.partition(":")
    name, page = _RESOURCES.get(namespace.strip().lower(), (namespace.strip(), ""))
    return name, local_id.strip(), page.format(local_id.strip())


def _component(row: Row) -> Document:
    kind = row.assessed_entity_type
    return {
        "biomarker": row.biomarker,
        "assessed_biomarker_entity": {
            "recommended_name": row.assessed_biomarker_entity,
            "synonyms": [],
        },
        "assessed_biomarker_entity_id": row.assessed_biomarker_entity_id,
        # miRNA and cfDNA keep their capitals.
        "assessed_entity_type": kind if "NA" in kind else kind.lower(),
        "specimen": [],
        "evidence_source": [],
    }


def _specimen(row: Row) -> Document:
    name_space, _, url = _resource(row.specimen_id)
    return {
        "name": row.specimen,
        "id": row.specimen_id,
        "name_space": name_space,
        "url": url,
        "loinc_code": row.loinc_code,
    }


def _subject(accession: str, name: str) -> Document:
    resource, _, url = _resource(accession)
    names = {"id": accession, "name": name, "description": "", "resource": resource, "url": url}
    return {"id": accession, "recommended_name": names}


class _Sources:
    """Puts each row's evidence on the component, the record or both, as its tags say."""

    def __init__(self) -> None:
        self._sources: dict[tuple[int, str, str], Document] = {}
        self._items: set[tuple[int, str, str]] = set()

    def add(self, row: Row, record: Document, component: Document | None) -> None:
        if not row.evidence_source:
            return
        values = {"specimen": row.specimen_id, "loinc_code": row.loinc_code}
        on_component, on_record = [], []
        for tag in _split(row.tag, ";"):
            if tag.partition(":")[0] not in _COMPONENT_TAGS:
                on_record.append(tag)
            else:
                on_component.append(f"{tag}:{values[tag]}" if values.get(tag) else tag)
        if on_component or not on_record:
            self._attach(row, component or record, on_component)
        if on_record:
            self._attach(row, record, on_record)

    def _attach(self, row: Row, owner: Document, tags: list[str]) -> None:
        database, local_id, url = _resource(row.evidence_source)
        key = (id(owner), database, local_id)
        if (source := self._sources.get(key)) is None:
            source = {"id": local_id, "database": database, "url": url}
            source = self._sources[key] = source | {"evidence_list": [], "tags": []}
            owner["evidence_source"].append(source)
        quotations = _split(row.evidence, ";|")
        for field, name, texts in (
            ("evidence_list", "evidence", quotations),
            ("tags", "tag", tags),
        ):
            for text in texts:
                if (item := (id(source), name, text)) not in self._items:
                    self._items.add(item)
                    source[field].append({name: text})

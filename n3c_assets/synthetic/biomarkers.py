"""Made-up biomarker records, for the demo, tests and benchmarks. Their evidence is invented."""

import random
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import orjson

Document = dict[str, Any]

# Name, entity ID, entity type and LOINC code.
_ANALYTES = (
    ("IL6", "UPKB:P05231", "protein", "26881-3"),
    ("CRP", "UPKB:P02741", "protein", "1988-5"),
    ("ferritin", "UPKB:P02792", "protein", "2276-4"),
    ("creatinine", "CHEBI:16737", "metabolite", "2160-0"),
    ("glucose", "CHEBI:17234", "metabolite", "2345-7"),
    ("HbA1c", "UPKB:P68871", "protein", "4548-4"),
    ("hemoglobin", "UPKB:P69905", "protein", "718-7"),
    ("leukocyte", "CO:CL_0000738", "cell", "6690-2"),
)
_CONDITIONS = {
    "DOID:0080600": "COVID-19",
    "DOID:9352": "type 2 diabetes mellitus",
    "DOID:784": "chronic kidney disease",
}


def _evidence(source: int, tags: Iterable[str]) -> Document:
    return {
        "id": str(source),
        "database": "Synthetic",
        "url": f"https://example.org/studies/{source}",
        "evidence_list": [{"evidence": f"Synthetic study {source} reported this association."}],
        "tags": [{"tag": tag} for tag in tags],
    }


def component(
    text: str, entity_id: str, kind: str = "protein", loinc_code: str = "", source: int = 1
) -> Document:
    blood = {
        "name": "blood",
        "id": "UBERON:0000178",
        "name_space": "UBERON",
        "url": "http://purl.obolibrary.org/obo/UBERON_0000178",
        "loinc_code": loinc_code,
    }
    name = max(text.split()[1:2], default=text)
    return {
        "biomarker": text,
        "assessed_biomarker_entity": {"recommended_name": name, "synonyms": []},
        "assessed_biomarker_entity_id": entity_id,
        "assessed_entity_type": kind,
        "specimen": [blood],
        "evidence_source": [_evidence(source, ["biomarker", "assessed_biomarker_entity"])],
    }


def record(components: list[Document], condition_id: str, source: int = 1) -> Document:
    name = {
        "id": condition_id,
        "name": _CONDITIONS.get(condition_id, f"condition {condition_id}"),
        "description": "",
        "resource": "Disease Ontology",
        "url": f"http://purl.obolibrary.org/obo/{condition_id.replace(':', '_')}",
    }
    return {
        "biomarker_id": None,
        "biomarker_component": components,
        "best_biomarker_role": [{"role": "prognostic"}],
        "condition": {"id": condition_id, "recommended_name": name, "synonyms": []},
        "evidence_source": [_evidence(source, ["condition"])],
        "citation": [],
    }


def demo_records() -> list[Document]:
    """Common laboratory tests, followed by one record for each other thing that can happen."""
    singles = [component(f"increased {row[0]} level", *row[1:]) for row in _ANALYTES]
    covid = "DOID:0080600"
    il6, crp = singles[:2]
    return [
        *(record([single], condition) for single in singles for condition in _CONDITIONS),
        record([il6, crp], covid),
        record([il6], covid),
        record([crp], covid, source=2),
        record([il6 | {"assessed_entity_type": "cytokine"}], covid),
        record([il6 | {"biomarker": "elevated interleukin-6 level"}], covid),
        record([component("decreased CD4+ T cell count", "CO:CL_0000084", "cell")], covid),
        record([component("decreased CD4- T cell count", "CO:CL_0000084", "cell")], "DOID:9352"),
        record([crp], covid) | {"condition": None},
    ]


def many_records(count: int, seed: int = 0) -> Iterator[Document]:
    """The mix of the public BiomarkerKB files: 80% new, 15% a new condition, 5% colliding."""
    choices = random.Random(seed)
    biomarkers = 0
    for source in range(count):
        draw = choices.random() if biomarkers else 0
        biomarkers += draw < 0.8
        number = biomarkers if draw < 0.8 else choices.randint(1, biomarkers)
        condition = choices.randrange(5000) if 0.8 <= draw < 0.95 else number % 5000
        components = [
            component(
                f"presence of rs{variant} mutation in GENE{variant % 19_997}",
                f"dbSNP:rs{variant}",
                "gene",
                source=source,
            )
            for variant in range(number * 4, number * 4 + (3 if number % 100 == 0 else 1))
        ]
        yield record(components, f"DOID:{condition}", source)


def write_json(path: Path, records: Iterable[Document]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(b"[")
        for index, each in enumerate(records):
            file.write((b",\n" if index else b"\n") + orjson.dumps(each))
        file.write(b"\n]\n")
    return path

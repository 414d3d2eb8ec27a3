"""Against the answers of BiomarkerKB's own code."""

import csv
import json

import pytest

from n3c_assets.biomarkers import backlog
from n3c_assets.biomarkers.audit import audit
from n3c_assets.biomarkers.identity import core_values, sha256
from n3c_assets.biomarkers.maps import export_maps, import_maps
from n3c_assets.biomarkers.registry import open_registry
from n3c_assets_tests.biomarkers.curating import assigned, json_lines, published, sql, text_of

NAMES = ("gwas", "mw", "oncomx", "oncomx_2024-02")
MAPS = ("canonical_id_collection", "second_level_id_collection")


def table(path):
    return list(csv.DictReader(text_of(path).splitlines(), delimiter="\t"))


def answers(records):
    """The original never gives `collision` 2."""
    return [
        (each["biomarker_canonical_id"], each["biomarker_id"], min(int(each["collision"]), 1))
        for each in records
    ]


def test_hash_vectors(data):
    vectors = json.loads(text_of(data / "expected/hash_vectors.json"))
    assert len(vectors) == 17
    for vector in vectors:
        core = core_values(vector["biomarker_component"])
        assert (core.decode(), sha256(core)) == (vector["core_values_str"], vector["hash_value"])


@pytest.mark.parametrize(
    ("either", "form"), [("embedded", "tsv"), ("mongodb", "json")], indirect=["either"]
)
def test_ids_maps_and_unmerged_records(either, form, data, tmp_path):
    files = [next((data / form).glob(f"{name}.{form}*")) for name in NAMES]

    records = assigned(either, *files)

    assert answers(records) == answers(table(data / "expected/oracle.tsv"))
    waiting = backlog.waiting(either)
    unmerged = [row["biomarker_id"] for row in table(data / "expected/unmerged.tsv")]
    assert sorted(row["biomarker_id"] for row in waiting if not row["provisional"]) == unmerged
    [provisional] = [row for row in waiting if row["provisional"]]
    assert "TNF-α" in provisional["difference"]
    assert provisional["biomarker_id"] not in published(either)
    assert any(
        "IFN-γ" in h["biomarkers"] and "IFNG" in h["biomarkers"] for h in backlog.hints(either)
    )
    with open_registry(either) as store:
        assert audit(either, store) == []
    export_maps(either, tmp_path)
    for name in MAPS:
        expected = json_lines(data / f"expected/{name}.jsonl.gz")
        for document in expected:
            del document["_id"]
        assert json_lines(tmp_path / f"{name}.jsonl") == expected


def test_clinvar(project, data):
    records = assigned(project, data / "tsv/clinvar_20000.tsv.gz")

    assert answers(records) == answers(table(data / "expected/oracle_clinvar_20000.tsv.gz"))
    assert not any(each.get("provisional") for each in records)


def test_keys_of_early_2024(project, data, tmp_path):
    old = assigned(project, data / "json/oncomx_legacy_keys.json.gz")

    assert len(old) == 549
    assert "condition_id" not in json.dumps(old)
    current = assigned(project, data / "json/oncomx_2024-02.json.gz")
    assert {each["biomarker_id"] for each in current} == {each["biomarker_id"] for each in old}


def test_the_originals_exported_maps_keep_their_ids(project, data):
    import_maps(project, [data / "expected"])

    records = assigned(project, data / "json/mw.json")

    expected = [row for row in table(data / "expected/oracle.tsv") if row["file"] == "mw"]
    assert answers(records) == [(*row[:2], 1) for row in answers(expected)]
    assert sql(project, "SELECT count(*) FROM biomarkers.canonical_ids") == [(5251,)]
    assert sql(project, "SELECT count(*) FROM biomarkers.records") == [(23,)]

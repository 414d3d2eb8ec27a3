import copy
import gzip
import random

import pytest

from n3c_assets.biomarkers import validation
from n3c_assets.biomarkers.identity import fingerprint, successor
from n3c_assets.biomarkers.maps import import_maps
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.synthetic.biomarkers import component, record, write_json
from n3c_assets_tests.biomarkers.curating import (
    assigned,
    ids,
    marker,
    published,
    sql,
    stored_record,
    submit,
)


def spelled(text):
    return fingerprint([component(text, "X:1")])


@pytest.mark.parametrize(
    "pair",
    [
        ("CD4+ T cells", "CD4- T cells"),
        ("CD4+ T cells", "CD4 T cells"),
        ("CD4- T cells", "CD4 T cells"),
        ("CD4-CD8+ cells", "CD4+CD8- cells"),
        ("CD4− cells", "CD4 cells"),
        ("ER - tumour", "ER tumour"),
        ("TNF-α", "TNF-β"),
        ("TNF-α", "TNF"),
        ("PSA > 4.0", "PSA > 40"),
        ("PSA > 4", "PSA < 4"),
        ("PSA ≥ 4", "PSA > 4"),
        ("score -1", "score 1"),
        ("stage 1-2", "stage 12"),
        ("5 µg", "5 g"),
        ("增加", "减少"),
    ],
)
def test_the_fingerprint_tells_apart(pair):
    assert spelled(pair[0]) != spelled(pair[1])


@pytest.mark.parametrize(
    "pair",
    [
        ("increased IL-6 level", "Increased  IL6 Level "),
        ("IL–6", "IL 6"),
        ("IL - 6", "IL6"),
        ("TNF - α", "TNF-α"),
        ("TNF-α", "tnfΑ"),
        ("CD4+ T cells", "CD4 + T cells"),
        ("CD4- T cells", "CD4−\u00a0T cells"),
        ("PSA ≥ 4", "PSA>=4"),
        ("25-hydroxy level.", "25 hydroxy level"),
    ],
)
def test_the_fingerprint_takes_as_one(pair):
    assert spelled(pair[0]) == spelled(pair[1])


def test_the_fingerprint_keeps_a_panels_pairing_but_not_its_order():
    panel = [component("up", "X:A"), component("down", "X:B")]

    assert fingerprint(panel) == fingerprint(panel[::-1])
    assert fingerprint(panel) != fingerprint([component("up", "X:B"), component("down", "X:A")])


def test_rollover():
    assert list(map(successor, ["AA0000", "AA9999", "AZ9999"])) == ["AA0001", "AB0000", "BA0000"]


def test_collision_values(either):
    first = record([component("up", "X:A"), component("down", "X:B")], "DOID:1")
    reordered = copy.deepcopy(first) | {"biomarker_id": "ZZ0001-9", "collision": 7}
    reordered["biomarker_component"].reverse()
    reordered["biomarker_component"][0]["evidence_source"][0]["tags"].reverse()
    other = first | {"best_biomarker_role": [{"role": "risk"}]}

    found = submit(either, first, other, reordered, other, marker(), marker(condition="doid:1"))

    assert [collision for _, collision in ids(found)] == [0, 1, 2, 1, 0, 0]
    assert published(either) == ["AA0001-1", "AA0002-1", "AA0002-2"]
    merged = stored_record(either, "AA0001-1")
    assert merged["best_biomarker_role"] == [{"role": "prognostic"}, {"role": "risk"}]
    assert ids(submit(either, first, merged)) == [("AA0001-1", 2)] * 2


def test_merging_pools_evidence_and_appends_the_rest(project):
    other = marker(loinc_code="26881-3")
    other["biomarker_component"][0]["assessed_biomarker_entity"]["synonyms"] = [{"synonym": "BSF2"}]
    other["evidence_source"][0]["tags"] = [{"tag": "best_biomarker_role"}]
    other["citation"] = [{"title": "A study"}]

    submit(project, marker(), other, marker(source=2))

    merged = stored_record(project, "AA0001-1")
    [part] = merged["biomarker_component"]
    assert [specimen["loinc_code"] for specimen in part["specimen"]] == ["", "26881-3"]
    assert part["assessed_biomarker_entity"]["synonyms"] == [{"synonym": "BSF2"}]
    assert [len(source["tags"]) for source in merged["evidence_source"]] == [2, 1]
    assert merged["citation"] == other["citation"]
    assert sql(project, "SELECT status FROM biomarkers.collisions") == [("merged",)] * 2


def test_exposure_agents_share_the_key_space_and_merge(either):
    def exposed(source):
        made = marker(condition="CHEBI:1.5", source=source)
        return made | {"condition": None, "exposure_agent": made["condition"]}

    both = marker() | {"exposure_agent": exposed(1)["exposure_agent"]}

    assert ids(submit(either, exposed(1), exposed(2), both)) == [
        ("AA0001-1", 0),
        ("AA0001-1", 1),
        ("AA0001-2", 0),
    ]
    assert len(stored_record(either, "AA0001-1")["evidence_source"]) == 2


def test_the_same_file_again_changes_nothing(either, tmp_path):
    path = write_json(tmp_path / "a.json", [marker(), marker(source=2), marker(kind="gene"), {}])
    sent = path.read_bytes()
    (packed := tmp_path / "b.json.gz").write_bytes(gzip.compress(sent))
    first = assigned(either, path)
    lake = either.lake.currents(either.lake.names())

    assert assigned(either, path) == first
    assert either.lake.currents(either.lake.names()) == lake
    assert assigned(either, packed) == first
    assert either.lake.current("biomarkers/ids") == lake["biomarkers/ids"]
    assert path.read_bytes() == sent


@pytest.mark.parametrize("seed", range(2))
def test_batches_give_the_result_of_one_record_at_a_time(seed, tmp_path, monkeypatch):
    choose = random.Random(seed).choice
    texts = ["CD4+ cells", "CD4- cells", "cd4+ cells", "IL6", "IL-6"]
    records = [
        marker(choose(texts), f"DOID:{choose('123')}", choose([1, 2]), kind=choose("aaab"))
        for _ in range(30)
    ]
    results = []
    for size in (1, 1000):
        monkeypatch.setattr(validation, "BATCH_RECORDS", size)
        project = Project.create(tmp_path / str(size), {"compute": {"threads": 1}})
        found = submit(project, *records)
        results.append((found, sql(project, "FROM biomarkers.records ORDER BY ALL")))

    assert results[0] == results[1]


def test_running_out_of_ids(project, tmp_path):
    last = {"hash_value": "0" * 64, "biomarker_canonical_id": "ZZ9998", "core_values_str": ""}
    import_maps(project, [write_json(tmp_path / "map.json", [last])])
    assert ids(submit(project, marker())) == [("ZZ9999-1", 0)]

    with pytest.raises(InputError, match="IDs have run out"):
        submit(project, marker("another"))

    assert ids(submit(project, marker(condition="DOID:2"))) == [("ZZ9999-2", 0)]

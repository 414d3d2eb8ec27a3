"""Taking over BiomarkerKB's database, and moving between stores."""

import pytest

from n3c_assets.biomarkers import backlog
from n3c_assets.biomarkers.audit import audit
from n3c_assets.biomarkers.identity import core_values, sha256
from n3c_assets.biomarkers.maps import export_maps, import_maps
from n3c_assets.biomarkers.registry import open_registry
from n3c_assets.biomarkers.stores.base import Kind
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.synthetic.biomarkers import write_json
from n3c_assets_tests.biomarkers.curating import ids, marker, published, review, sql, submit

PLUS, MINUS = "CD4+ cells", "CD4- cells"
IDS = {"biomarker_canonical_id": "AC0007", "biomarker_id": "AC0007-1"}


def canonical(record, given):
    core = core_values(record["biomarker_component"])
    return {
        "hash_value": sha256(core),
        "biomarker_canonical_id": given,
        "core_values_str": core.decode(),
    }


@pytest.fixture
def taken_over(database, on_mongodb, tmp_path):
    """As BiomarkerKB leaves it, down to a stop between the writes to its two maps."""
    maps = [canonical(marker(PLUS), "AC0007"), canonical(marker("stopped"), "AC0008")]
    database.canonical_id_map_collection.create_index("hash_value", unique=True)
    database.canonical_id_map_collection.insert_many(maps)
    values = {"curr_index": 2, "existing_entries": [{"DOID:1": "AC0007-1"}, {"D.2": "AC0007-2"}]}
    second = {"biomarker_canonical_id": "AC0007", "values": values}
    database.second_id_map_collection.insert_one(second)
    database.biomarker_collection.insert_one(marker(PLUS) | IDS | {"all_text": "x", "score": 1.5})
    database.unreviewed_collection.insert_one(marker(PLUS, kind="cell", source=3) | IDS)
    return Project.create(tmp_path / "taken", on_mongodb)


def findings(project):
    with open_registry(project) as store:
        return sorted({finding.rule for finding in audit(project, store)})


def test_documents_and_indexes_are_the_originals(on_mongodb, database, tmp_path):
    project = Project.create(tmp_path, on_mongodb)
    submit(project, marker())
    submit(project, marker(condition="DOID:2"), marker(kind="gene"))

    def only(name):
        [document] = database[name].find({}, {"_id": 0})
        return document

    assert only("canonical_id_map_collection") == canonical(marker(), "AA0001")
    entries = [{"DOID:1": "AA0001-1"}, {"DOID:2": "AA0001-2"}]
    assert only("second_id_map_collection") == {
        "biomarker_canonical_id": "AA0001",
        "values": {"curr_index": 2, "existing_entries": entries},
    }
    given = {"biomarker_canonical_id": "AA0001", "biomarker_id": "AA0001-1"}
    assert only("unreviewed_collection") == marker(kind="gene") | given
    base = database.biomarker_collection.find_one(given, {"_id": 0})
    assert "increased il6 level" in base.pop("all_text")
    assert base == marker() | given
    assert database.canonical_id_map_collection.index_information()["hash_value_1"]["unique"]
    assert database.second_id_map_collection.index_information()["canonical_1"]["unique"]
    indexes = database.canonical_id_map_collection.index_information()
    assert indexes["biomarker_canonical_id_unique"]["unique"]


def test_the_text_for_searching_survives_quotes_and_backslashes(on_mongodb, database, tmp_path):
    record = marker() | {"own": ['a":', "b"], "note": 'Said "Up"\\', "last": "Line\nbreak:"}

    submit(Project.create(tmp_path, on_mongodb), record)

    words = database.biomarker_collection.find_one()["all_text"].split()
    assert words[-4:] == ["said", "up", "line", "break:"]
    assert not any("example.org" in word for word in words)


def test_taking_over_in_place(taken_over, database):
    assert findings(taken_over) == ["maps_agree"]

    found = submit(
        taken_over,
        *(marker(PLUS), marker(PLUS, source=2), marker(PLUS, "DOID:3")),
        *(marker("stopped"), marker("new"), marker(MINUS, "D.2")),
    )

    assert ids(found) == [
        *(("AC0007-1", 2), ("AC0007-1", 1), ("AC0007-3", 0)),
        *(("AC0008-1", 0), ("AC0009-1", 0), ("AC0007-2", 1)),
    ]
    assert found[-1]["provisional"]
    assert review(taken_over, "split", found[-1]) == ["AC0010-1"]
    assert "AC0007-2" in published(taken_over)
    assert review(taken_over, "accepted", "AC0007-1") == ["AC0007-1"]
    base = database.biomarker_collection.find_one(IDS)
    assert (len(base["evidence_source"]), base["score"]) == (3, 1.5)
    assert database.unreviewed_collection.count_documents({}) == 0
    assert database.canonical_id_map_collection.count_documents({}) == 3
    assert findings(taken_over) == []


def test_the_checks_see_edits_by_hand(taken_over, database):
    submit(taken_over, marker("stopped"))
    second, entry = database.second_id_map_collection, "values.existing_entries.1"

    second.update_one({"values.curr_index": 2}, {"$set": {entry: {"D.2": "AC0007-1"}}})

    assert findings(taken_over) == ["ids_unchanged", "unique_ids"]


def test_a_database_that_could_give_an_id_twice_is_refused(taken_over, database):
    database.canonical_id_map_collection.insert_one(canonical(marker("twin"), "AC0007"))
    with pytest.raises(
        InputError, match="several documents whose biomarker_canonical_id is AC0007"
    ):
        submit(taken_over, marker())

    database.canonical_id_map_collection.drop()
    database.second_id_map_collection.drop()
    with pytest.raises(InputError, match="would be given again: AC0007-1"):
        submit(taken_over, marker())


def test_a_store_that_lost_ids_is_refused_until_they_are_restored(taken_over, database):
    submit(taken_over, marker("new"))
    database.canonical_id_map_collection.delete_one({"biomarker_canonical_id": "AC0009"})

    with pytest.raises(InputError, match=r"lacks IDs.*AC0009"):
        submit(taken_over, marker("newer"))

    import_maps(taken_over, [])
    assert ids(submit(taken_over, marker("newer"), marker("new"))) == [
        ("AC0010-1", 0),
        ("AC0009-1", 2),
    ]


def test_switching_stores_keeps_ids_decisions_and_results(project, on_mongodb, tmp_path):
    file = (marker(PLUS), marker(MINUS, "DOID:2"), marker(PLUS, kind="gene"))
    review(project, "split", submit(project, *file)[1])
    before, waiting = submit(project, *file), backlog.waiting(project)
    export_maps(project, tmp_path / "maps")
    switched = Project(project.home, on_mongodb)

    with pytest.raises(InputError, match=r"lacks IDs.*AA0001"):
        submit(switched, marker("new"))

    assert import_maps(switched, [tmp_path / "maps"])
    assert not import_maps(switched, [tmp_path / "maps"])
    assert submit(switched, *file) == before
    assert backlog.waiting(switched) == waiting
    assert ids(submit(switched, marker(MINUS), marker("new"))) == [("AA0002-2", 0), ("AA0003-1", 0)]
    with pytest.raises(InputError, match=r"lacks IDs.*AA0003"):
        submit(project, marker("newer"))
    import_maps(project, [])
    assert ids(submit(project, marker("newer"), marker(MINUS))) == [
        ("AA0004-1", 0),
        ("AA0002-2", 2),
    ]


def test_maps_that_conflict_import_nothing(project, tmp_path):
    other = Project.create(tmp_path / "other")
    submit(other, marker("a"), marker("b"))
    export_maps(other, tmp_path / "maps")
    submit(project, marker("c"))

    with pytest.raises(InputError, match="Nothing was imported: AA0001"):
        import_maps(project, [tmp_path / "maps"])
    with pytest.raises(InputError, match="record 1 is not a document of an ID map"):
        import_maps(project, [project.home / "sent.json"])

    with open_registry(project):
        assert sql(project, "SELECT count(*) FROM biomarkers.canonical_ids") == [(1,)]


def test_maps_with_odd_keys_and_counters_go_on(either, tmp_path):
    entries = [{"$a": "AA0005-1"}, {"b.c": "AA0005-2"}]
    second = {"biomarker_canonical_id": "AA0005"}
    second["values"] = {"curr_index": 2.0, "existing_entries": entries}
    import_maps(either, [write_json(tmp_path / "a.json", [canonical(marker(), "AA0005"), second])])

    found = submit(either, marker(condition="b.c"), marker())

    assert ids(found) == [("AA0005-2", 1), ("AA0005-3", 0)]
    with open_registry(either) as store:
        [stored] = store.scan(Kind.SECOND)
    assert stored["values"]["existing_entries"] == [*entries, {"DOID:1": "AA0005-3"}]


@pytest.mark.parametrize(
    "fault", [{"a\0": 1}, {"a": 1 << 63}, {"$a": 1}, {"biomarker_component": [{}]}]
)
def test_a_document_that_would_stop_later_runs_is_not_imported(project, tmp_path, fault):
    path = write_json(tmp_path / "biomarker_collection.json", [marker() | IDS | fault])

    with pytest.raises(InputError, match="Its record 1 "):
        import_maps(project, [path])


def test_a_password_in_the_address_is_refused_unseen(tmp_path):
    project = Project.create(
        tmp_path, {"biomarkers": {"mongodb_url": "mongodb://a:pw@127.0.0.1:1"}}
    )

    with pytest.raises(InputError, match="must not hold a password") as caught:
        submit(project, marker())

    assert "pw" not in str(caught.value)

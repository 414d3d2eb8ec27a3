"""Tube's own results, and the corrected ones where Tube is wrong."""

import pytest

from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.search.language.parser import read_mapping

from .helpers import build, comparable, gen3_recipe, read_indices, with_doubles

_DAYS = ("days_from_study_to_neg_covid_test", "days_from_study_to_pos_covid_test")
_UNLISTED_BY_TUBE = {
    "midrc_case": {
        *(f"imaging_studies.{name}" for name in (*_DAYS, "body_part_examined", "study_modality")),
        "imaging_study_annotations.instance_uids",
    },
    "midrc_imaging_study": {"imaging_study_annotations.instance_uids"},
    "midrc_data_file": {"program_name", "project_code"},
    "jcoin_file": {"program_name"},
}


def array_paths(documents, prefix=""):
    for document in documents:
        for name, value in document.items():
            if isinstance(value, list):
                yield prefix + name
                objects = [item for item in value if isinstance(item, dict)]
                yield from array_paths(objects, f"{prefix}{name}.")


@pytest.mark.parametrize("name", ["midrc", "jcoin"])
def test_real_commons_match_tube(gen3, project, tmp_path, name):
    ours, _ = build(project, gen3_recipe(gen3 / name), tmp_path / "out")
    tubes = read_indices(gen3 / name / "expected")
    assert ours.keys() == tubes.keys()
    for document in tubes["midrc_data_file"].documents if name == "midrc" else ():
        document.update({field: list(map(int, document[field])) for field in _DAYS})
    for index, tube in tubes.items():
        assert comparable(ours[index].documents) == comparable(tube.documents)
        assert ours[index].properties == with_doubles(tube.properties)
        assert set(ours[index].arrays) == set(tube.arrays) | _UNLISTED_BY_TUBE.get(index, set())
        assert set(array_paths(ours[index].documents)) <= set(ours[index].arrays)


def test_every_production_mapping_parses(gen3):
    paths = sorted((gen3 / "production-mappings").iterdir())
    assert len(paths) == 8
    for path in paths:
        mapping = read_mapping(path)
        assert [str(f) for f in mapping.findings if f.severity == "error"] == []
        lines = path.read_text().splitlines()
        assert len(mapping.indices) == sum(
            line.lstrip(" -").startswith("doc_type") for line in lines
        )


def samples(*ids, field="tissue"):
    tissues = {"m1": "blood", "m2": "blood", "m3": "skin", "m4": "hair"}
    return [{"_sample_id": id_, field: tissues[id_]} for id_ in ids]


_NO_FILES = {"s3": {"file_count": 0}, "s4": {"file_count": 0}}
_NO_SAMPLES = {"sample_count": 0, "scan_count": 0}
_TWO_FILES = {"bytes": 5_000_000_011, "file_count": 2}
AS_TUBE = [
    *("collector_project_id", "filter_contains", "filter_simple", "flatten_bypass", "flatten_desc"),
    *("nested", "nested_filter", "parents_one_to_one", "parents_plain", "project_root"),
    *("set_and_list_one_hop", "sorted_by_renamed_key_asc", "sorted_by_renamed_key_desc"),
]
# The fields that differ from Tube's, by record. None is a document that should not be there.
CORRECTED = {
    "aggregates_one_hop": {
        "s1": {
            "day_max": 10,
            "kind_set": ["a", "b"],
            "kind_list": ["a", "a", "b"],
            "day_set": ["9", "10"],
            "codes_set": ["c1", "c2"],
        }
    },
    "aggregates_two_hops": {
        "s1": {
            "volume_sum": 7.5,
            "tissue_set": ["blood", "skin"],
            "tissue_list": ["blood", "blood", "skin"],
        },
        "s2": {"tissue_set": [], "tissue_list": []},
    },
    "collector_join": {"s1": _TWO_FILES | {"format_list": ["DCM", "TXT"]}, **_NO_FILES},
    "collector_join_simple": {"s1": _TWO_FILES | {"file_name": ["f1.dcm", "n1.txt"]}, **_NO_FILES},
    "collector_options": {
        "f1": {"day_max": 10, "data_format": "DICOM", "kinds": ["a", "b"]},
        "f2": {"data_format": "DICOM"},
    },
    "counts": {
        "s1": {"sample_count": 3, "scan_count": 1},
        **dict.fromkeys(("s2", "s3", "s4"), _NO_SAMPLES),
    },
    "doc_type_differs": {id_: {"_case_id": id_} for id_ in ("s1", "s2", "s3", "s4")},
    "filter_grouping": {"s3": None},
    "nested_same_node_twice": {
        "s1": {"direct": samples("m1"), "via_visit": samples("m1", "m2", "m3")},
        "s2": {"direct": samples("m4")},
    },
    "sorted_by_unlisted_key": {"s1": {"visit_name": "V2"}},
    "types": {"s1": {"either": 3.5, "null_first": 4.5}, "s2": {"note": "a##b"}, "s4": {"age": 5}},
    "value_mappings": {
        "s1": {"age": 31},
        "s2": {"age": 40, "race": "asian"},
        "s3": {"sex": "x"},
        "s4": {"age": 5},
    },
    "value_mappings_bool_and_aggregate": {"s1": {"kind": ["A", "b"], "consented": "yes"}},
}
_VOLUMES = zip(samples("m1", "m2", "m3", field="material"), (1.5, 2, 4), strict=True)
# Where Tube fails: a field of the last index, and its value in each document.
TUBE_FAILS = {
    "filter_contains_no_nested": ("_subject_id", ["s1"]),
    "flatten_desc_listed_key": ("day", [10, None, None, None]),
    "flatten_dotted": ("tissue", ["blood", None, None, None]),
    "join_without_fn": ("age", [30, 30, 30, 40]),
    "nested_dotted": ("visit_samples", [[s | {"volume": v} for s, v in _VOLUMES], *[None] * 3]),
    "no_project_id": ("project_id", ["prog-p1", "prog-p1", "prog-p1", "prog-p-2"]),
    "parent_id": ("subject_id", [["s1"], ["s1"], ["s1"], ["s2"]]),
    "parents": ("study_uuid", [["st1", "st2"], ["st1"], None, ["st2"]]),
    "value_mappings_renamed": ("gender", ["Female", "m", "x", None]),
}
REFUSED = {"flatten_many_unsorted": "add sorted_by", "special_props": "obsolete"}


@pytest.fixture
def build_case(gen3, build_text):
    return lambda case: build_text(
        (gen3 / f"corner-cases/cases/{case}/etlMapping.yaml").read_text()
    )[0]


def test_no_corner_case_is_left_out(gen3):
    cases = [path.name for path in (gen3 / "corner-cases" / "cases").iterdir()]
    assert sorted(cases) == sorted([*AS_TUBE, *CORRECTED, *TUBE_FAILS, *REFUSED])


@pytest.mark.parametrize("case", [*AS_TUBE, *CORRECTED])
def test_corner_case(gen3, build_case, case):
    ours, corrections = build_case(case), CORRECTED.get(case, {})
    for name, tube in read_indices(gen3 / "corner-cases" / "cases" / case).items():
        changes = [
            corrections.get(d.get("_file_id") or d.get("_subject_id"), {}) for d in tube.documents
        ]
        expected = [d | c for d, c in zip(tube.documents, changes, strict=True) if c is not None]
        assert comparable(ours[name].documents) == comparable(expected)
        assert set(tube.arrays) | set(array_paths(expected)) <= set(ours[name].arrays)
        declared = with_doubles(tube.properties)
        if case == "types":
            declared["either"] = {"type": "double"}
        if case == "doc_type_differs":
            declared["_subject_id"] = declared["_case_id"]
        assert ours[name].properties == declared


@pytest.mark.parametrize("case", TUBE_FAILS)
def test_corner_case_that_tube_fails(build_case, case):
    field, values = TUBE_FAILS[case]
    *_, index = build_case(case).values()
    assert [document.get(field) for document in index.documents] == values


@pytest.mark.parametrize("case", REFUSED)
def test_corner_case_that_has_no_answer(build_case, case):
    with pytest.raises(InputError, match=REFUSED[case]):
        build_case(case)


def test_output_depends_on_neither_row_order_nor_paging(project, commons, tmp_path, monkeypatch):
    build(project, gen3_recipe(commons), tmp_path / "first")
    for table in (commons / "tables").iterdir():
        table.write_text("".join(reversed(table.read_text().splitlines(keepends=True))))
    monkeypatch.setattr("n3c_assets.search.assembly.VALUES_PER_PAGE", 100)
    threaded = Project.create(tmp_path / "threaded", {"compute": {"threads": 2}})
    build(threaded, gen3_recipe(commons), tmp_path / "second")
    files = sorted((tmp_path / "first").iterdir())
    assert len(files) == 6
    for path in files:
        assert path.read_bytes() == (tmp_path / "second" / path.name).read_bytes()

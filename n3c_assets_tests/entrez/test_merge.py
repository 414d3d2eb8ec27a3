import pytest

from n3c_assets.core.errors import InputError
from n3c_assets.entrez.files import flatten_files, merge_files, restore_folder
from n3c_assets.entrez.merge import keys
from n3c_assets.synthetic.entrez import biosample, document
from n3c_assets_tests.entrez.reading import rows, write_csv


@pytest.fixture
def merged(workspace, tmp_path):
    def run(left, right, *on):
        paths = [
            write_csv(tmp_path / name, [list(table), *zip(*table.values(), strict=True)])
            for name, table in (("left.csv", left), ("right.csv", right))
        ]
        joined, _ = merge_files(workspace, *paths, tmp_path / "out", on)
        restore_folder(tmp_path / "out", tmp_path / "whole.parquet")
        return joined, rows(tmp_path, "whole")

    return run


def runs(*numbers):
    return [f"SRR{number}" for number in numbers]


@pytest.mark.parametrize(
    ("left", "right", "kind"),
    [
        ("123", "321", "inner"),
        ("12", "123", "right"),
        ("123", "23", "left"),
        ("123", "34", "outer"),
    ],
)
def test_the_key_sets_choose_the_join(merged, left, right, kind):
    joined, found = merged({"Run": runs(*left), "a": left}, {"acc": runs(*right), "b": right})
    assert (joined.kind, joined.on) == (kind, "Run=acc")
    assert {row["Run"]: (row["a"], row["b"]) for row in found} == {
        f"SRR{n}": (n if n in left else None, n if n in right else None) for n in {*left, *right}
    }


@pytest.mark.parametrize("flipped", [False, True])
def test_a_foreign_key_is_found_and_its_columns_go_to_a_lookup(merged, tmp_path, flipped):
    samples = {"n": range(60), "cohort": [f" Site-{n % 6}" for n in range(60)]}
    sites = {"row": range(6), "code": [f"site-{n}" for n in range(6)], "city": "aabbcd"}
    joined, found = merged(*((sites, samples) if flipped else (samples, sites)))
    assert (joined.kind, len(found)) == ("inner", 60)
    assert all(row["city"] == "aabbcd"[int(row["n"]) % 6] for row in found)
    assert "city" not in rows(tmp_path / "out")[0]


def test_null_keys_never_match_and_are_kept(merged):
    cells = [*runs(1, 2), "", "missing"]
    joined, found = merged({"Run": cells, "a": "pqrs"}, {"Run": cells, "b": "wxyz"})
    assert (joined.kind, joined.both, joined.without_key) == ("inner", 2, 4)
    assert [f"{row['a'] or ''}{row['b'] or ''}" for row in found] == [
        "pw",
        "qx",
        "r",
        "s",
        "y",
        "z",
    ]


def test_many_to_many_is_refused_unless_another_column_settles_it(merged):
    left, right = {"Run": runs(1, 1, 2, 2), "a": "pqrs"}, {"Run": runs(1, 1, 2, 2), "b": "qpsr"}
    with pytest.raises(InputError, match=r"many to many.* into 8 rows"):
        merged(left, right, "run")
    assert merged(left, right, "Run", "a=b")[0].both == 4
    joined, _ = merged({"Run": left["Run"], "lane": "1212"}, {"Run": left["Run"], "lane": "2121"})
    assert (joined.on, joined.both) == ("Run + lane", 4)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ({"age": range(20, 50)}, {"lane": range(1, 40)}),
        ({"": range(9), "a": "abcdefghi"}, {"": range(9), "b": "jklmnopqr"}),
        ({"tumour": ["yes", "no", "no"]}, {"smoker": ["yes", "no"]}),
        ({"Run": runs(1, 2, 3), "dose": "abc"}, {"Run": runs(4, 5, 6), "dose": "abc"}),
        ({"date": ["2020-01-01", "2020-01-02"]}, {"date": ["2020-01-01", "2020-01-02"]}),
    ],
)
def test_chance_is_no_key(merged, left, right):
    with pytest.raises(InputError, match=r"no convincing key.*--on"):
        merged(left, right)


def test_two_equally_good_foreign_keys_need_a_choice(merged):
    pairs, known = {"case": runs(1, 2, 3), "control": runs(2, 3, 1)}, {"acc": runs(1, 2, 3)}
    with pytest.raises(InputError, match="equally good"):
        merged(pairs, known)
    with pytest.raises(InputError, match="did you mean control"):
        merged(pairs, known, "contrl=acc")
    assert merged(pairs, known, "control=acc")[0].both == 3


def test_conflicts_keep_both_sides(merged, tmp_path):
    left = {"Run": runs(1, 2, 3), "Sex": ["male", "male", "missing"]}
    merged(left, {"Run": runs(1, 2, 3), "sex": ["MALE", "female", "female"]})
    assert rows(tmp_path / "out", "conflicts") == [
        {"_row": 2, "column": "Sex", "left": "male", "right": "female"}
    ]


@pytest.mark.parametrize(
    ("left", "right", "on", "size"),
    [
        ("airway_runinfo.csv", "airway_run_table.csv", "Run", 16),
        ("pseudomonas_run_table.csv", "pseudomonas_strain_types.tsv", "Experiment", 3013),
    ],
)
def test_real_pairs(workspace, recorded, tmp_path, left, right, on, size):
    joined, plan = merge_files(
        workspace, recorded / "tables" / left, recorded / "tables" / right, tmp_path
    )
    assert (joined.kind, joined.on, joined.both, plan.rows) == ("inner", on, size, size)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (["101", "202", "909"], ["101.0", "202.0", "909.0"]),
        (["é", "ü", "x"], ["e\u0301", "Ü", "x"]),
    ],
)
def test_one_key_in_two_spellings(merged, left, right):
    joined, _ = merged({"donor": left, "a": "pqr"}, {"donor": right, "b": "xyz"})
    assert (joined.kind, joined.both, joined.conflicts) == ("inner", 3, 0)


def test_in_a_wide_table_a_column_still_meets_its_namesake(merged, monkeypatch):
    monkeypatch.setattr(keys, "_COLUMNS_COMPARED", 1)
    left = {"note": "pqrstu", "site": "aabbcc"}
    joined, _ = merged(left, {"other": "xyzw", "Site": "abcd"})
    assert (joined.on, joined.both) == ("site=Site", 6)


def test_a_child_table_joins_the_main_table_that_it_was_flattened_with(workspace, tmp_path):
    (tmp_path / "in.xml").write_text(document("BioSampleSet", map(biosample, range(100, 105))))
    flatten_files(workspace, [tmp_path / "in.xml"], flat := tmp_path / "flat")
    joined, _ = merge_files(workspace, flat, flat / "attributes.parquet", tmp_path / "out")
    assert (joined.on, joined.both) == ("_record", len(rows(flat, "attributes")))
    (flat / "attributes.parquet").rename(tmp_path / "other.parquet")
    with pytest.raises(InputError, match="no convincing key"):
        merge_files(workspace, flat, tmp_path / "other.parquet", tmp_path / "out")

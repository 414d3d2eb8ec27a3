import csv
import random
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xlsxwriter import Workbook

from n3c_assets.core.errors import InputError
from n3c_assets.entrez import formats, tables
from n3c_assets.entrez.files import clean_file, flatten_files, restore_folder
from n3c_assets_tests.entrez.reading import read_csv, rows, write_csv
from n3c_assets_tests.faults import full_disk


def fates(plan):
    return {column.name: (column.fate, column.source) for column in plan.columns}


def planted(size=400):
    draw = random.Random(1)
    return [
        {
            "number": str(n),
            "Run": f"SRR{n}",
            "copy": f" srr{n} ",
            "study": f"SRP{n % 40}",
            "centre": f"Centre {n % 40 % 7}" if n != 90 else "CENTRE 3",
            "taxid": str(taxon := draw.randrange(3)),
            "organism": ("Human", "Mouse", "Rat")[taxon],
            "tumour": draw.choice(["yes", "no"]),
            "smoker": draw.choice(["yes", "no"]),
            "constant": "public",
            "note": f"note {n}"
            if n < 19
            else draw.choice(["", "Not Collected", "missing: lab stock"]),
            "five_percent": f"value {n}" if n < 20 else "",
        }
        for n in range(size)
    ]


def test_each_step_on_a_planted_table(workspace, tmp_path):
    table = [list(planted()[0]), *(list(row.values()) for row in planted())]
    plan = clean_file(workspace, write_csv(tmp_path / "in.csv", table), tmp_path / "out")
    assert {name: fate for name, fate in fates(plan).items() if fate[0] != "kept"} == {
        "copy": ("alias", "Run"),
        "centre": ("many_to_one", "study"),
        "organism": ("one_to_one", "taxid"),
        "note": ("sparse", ""),
    }
    assert plan.keys == (("Run",), ("number",))
    assert len(rows(tmp_path / "out", "by_study")) == 40
    assert rows(tmp_path / "out")[0]["Run"] == "SRR0"
    restore_folder(tmp_path / "out", tmp_path / "back.csv")
    assert read_csv(tmp_path / "back.csv") == table


def test_a_dependency_that_chance_explains_is_reported_and_not_used(workspace, tmp_path):
    table = [
        ["sample", "lane", "layout"],
        *([f"SAMN{min(n, 27)}", n % 3, "AB"[n % 9 == 4]] for n in range(30)),
    ]
    plan = clean_file(workspace, write_csv(tmp_path / "in.csv", table), tmp_path / "out")
    assert (plan.lookups, plan.coincidences) == ({}, (("sample", "layout"),))
    assert plan.keys == (("sample", "lane"),)


@pytest.mark.parametrize("name", ["pseudomonas_run_table.csv", "airway_runinfo.csv"])
def test_real_tables_are_restored(workspace, recorded, tmp_path, name):
    plan = clean_file(workspace, recorded / "tables" / name, tmp_path / "out")
    restore_folder(tmp_path / "out", tmp_path / "back.csv")
    assert read_csv(tmp_path / "back.csv") == read_csv(recorded / "tables" / name)
    assert plan.keys[0] == ("Run",)
    assert plan.share_saved > 0
    if plan.rows > 1000:
        assert fates(plan)["BioProject"] == ("one_to_one", "SRA_study")
        assert fates(plan)["TREATMENT"][0] == "sparse"


CELLS = st.sampled_from(
    [None, "", " ", "a", "A", " a", "b", "missing", "NA", "é", "=1", '"', "x\ny", "0"]
)


@st.composite
def related_columns(draw):
    """Columns that are random, sparse, copies or functions of others, with stray cells."""
    size, numbers = (
        draw(st.sampled_from([0, 1, 5, 60, 600])),
        random.Random(draw(st.integers(0, 99))),
    )
    columns = []
    for kind in draw(st.lists(st.sampled_from("rscfn"), min_size=1, max_size=7)):
        pool = draw(st.lists(CELLS, min_size=1, max_size=6))
        earlier = numbers.choice(columns) if columns else [str(n % 9) for n in range(size)]
        images = {str(cell).lower().strip(): numbers.choice(pool) for cell in earlier}
        column = {
            "r": [numbers.choice(pool) for _ in range(size)],
            "s": [pool[0] if numbers.random() < 0.03 else None for _ in range(size)],
            "c": [
                c.upper() if isinstance(c, str) and numbers.random() < 0.2 else c for c in earlier
            ],
            "f": [images[str(cell).lower().strip()] for cell in earlier],
            "n": [numbers.choice([None, 1.5, -0.0, 0.0, 1e300]) for _ in range(size)],
        }[kind]
        columns.append(column)
    return pa.table({f"c{n}": column for n, column in enumerate(columns)})


@settings(max_examples=80)
@given(table=related_columns())
def test_any_table_is_restored_cell_for_cell(workspace, tmp_path_factory, table):
    folder = tmp_path_factory.mktemp("property")
    pq.write_table(table, folder / "in.parquet", row_group_size=170)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "batch_rows", lambda _: 256)
        clean_file(workspace, folder / "in.parquet", folder / "out")
    restore_folder(folder / "out", folder / "back.parquet")
    back = pq.read_table(folder / "back.parquet")
    assert (back.schema, repr(back.to_pydict())) == (table.schema, repr(table.to_pydict()))


def test_awkward_headings_and_cells_pass_through_every_format(workspace, tmp_path):
    table = [["id", "ID", "", "_row", "a b"], ["007", " x ", "=1+1", "NULL", 'say "hi"\nnow']]
    table.append(["1e5", "", "NA", "\\N", "2020-01-02"])
    path = write_csv(tmp_path / "in.csv", table)
    for suffix in ("tsv", "xlsx", "csv"):
        clean_file(workspace, path, tmp_path / "out")
        restore_folder(tmp_path / "out", path := tmp_path / f"back.{suffix}")
    assert read_csv(path) == table


def test_typed_parquet_keeps_its_types(workspace, tmp_path):
    group = pa.array([n % 5 for n in range(200)])
    table = pa.table(
        {
            "group": group,
            "day": group.cast(pa.int32()).cast(pa.date32()),
            "time": group.cast(pa.timestamp("us", "UTC")),
            "list": [[n] for n in range(200)],
            "rare": [None] * 199 + [True],
            "label": group.cast(pa.string()).dictionary_encode(),
            "long": pa.array([f"n{n % 5}" for n in range(200)], pa.large_string()),
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    plan = clean_file(workspace, tmp_path / "in.parquet", tmp_path / "out")
    assert set(plan.in_lookup("group")) == {"day", "time", "label", "long"}
    restore_folder(tmp_path / "out", tmp_path / "back.parquet")
    back = pq.read_table(tmp_path / "back.parquet")
    assert back.to_pydict() == table.to_pydict()
    assert back.drop_columns("label").schema == table.drop_columns("label").schema


def test_refusals_lose_nothing(workspace, tmp_path):
    good = write_csv(tmp_path / "good.csv", [["a", "b"], [1, 2], [3, 4]])
    clean_file(workspace, good, out := tmp_path / "out")
    with pytest.raises(InputError, match=r"bad\.csv line 4"):
        clean_file(
            workspace, write_csv(tmp_path / "bad.csv", [["a", "b"], [1, 2], [1, 2], [1, 2, 3]]), out
        )
    with pytest.raises(InputError, match="replace its input"):
        clean_file(workspace, out / "main.parquet", out)
    assert len(rows(out)) == 2
    (out / "main.parquet").unlink()
    with pytest.raises(InputError, match="missing or damaged"):
        restore_folder(out, tmp_path / "back.csv")


def test_no_result_replaces_an_input(workspace, tmp_path):
    table = pa.table({"id": range(100), "rare": ["x"] + [None] * 99})
    pq.write_table(table, tmp_path / "sparse.parquet")
    with pytest.raises(InputError, match="replace its input"):
        clean_file(workspace, tmp_path / "sparse.parquet", tmp_path)
    assert pq.read_table(tmp_path / "sparse.parquet") == table


def test_two_runs_and_a_full_disk_leave_one_whole_result(workspace, tmp_path, monkeypatch):
    given = [[list(planted()[0]), *(list(row.values()) for row in planted(n))] for n in (9, 400)]
    paths = [write_csv(tmp_path / f"{n}.csv", table) for n, table in enumerate(given)]
    with ThreadPoolExecutor(2) as threads:
        list(threads.map(lambda path: clean_file(workspace, path, tmp_path / "out"), paths))
    with monkeypatch.context() as patch:
        patch.setattr(pq.ParquetWriter, "write_table", lambda *_: full_disk())
        with pytest.raises(OSError, match="No space"):
            clean_file(workspace, paths[0], tmp_path / "out")
    plan = restore_folder(tmp_path / "out", tmp_path / "back.csv")
    assert read_csv(tmp_path / "back.csv") in given
    assert {path.stem for path in (tmp_path / "out").glob("*.parquet")} == set(plan.tables)


@pytest.mark.parametrize("dialect", [{}, {"delimiter": ";", "quoting": csv.QUOTE_ALL}])
def test_runinfo_without_its_header(workspace, recorded, tmp_path, dialect):
    table = read_csv(recorded / "sra/efetch_runinfo_SRP174132_no_header.csv")
    path = write_csv(tmp_path / "in.csv", table, **dialect)
    flatten_files(workspace, [path], tmp_path / "flat")
    assert [row["sra_study"] for row in rows(tmp_path / "flat")] == ["SRP174132"] * 10
    assert clean_file(workspace, path, tmp_path / "out").keys[0] == ("Run",)
    restore_folder(tmp_path / "out", tmp_path / "back.csv")
    assert read_csv(tmp_path / "back.csv") == table


@pytest.mark.parametrize(
    ("table", "names", "size"),
    [
        ([["SRR1"], ["SRR2"], ["ERR3"]], ["run"], 3),
        ([["SAMN1", "lung"], ["SAMN2", "liver"]], ["biosample", "column_2"], 2),
        ([["gene", "SRR1", "SRR2"], ["TP53", "4", "5"]], ["gene", "SRR1", "SRR2"], 1),
    ],
)
def test_an_accession_above_its_like_is_no_heading(workspace, tmp_path, table, names, size):
    plan = clean_file(workspace, write_csv(tmp_path / "in.csv", table), tmp_path / "out")
    assert ([column.name for column in plan.columns], plan.rows) == (names, size)


def test_a_sheet_that_cannot_be_written_is_refused(workspace, tmp_path, monkeypatch):
    clean_file(workspace, write_csv(tmp_path / "in.csv", ["ab", "12", "34"]), tmp_path / "out")
    monkeypatch.setattr(zipfile.ZipFile, "write", lambda *_: full_disk())
    monkeypatch.setattr(zipfile.ZipFile, "writestr", lambda *_: full_disk())
    with pytest.raises(OSError, match="No space"):
        restore_folder(tmp_path / "out", tmp_path / "back.xlsx")
    monkeypatch.setattr(formats, "_SHEET_ROWS", 2)
    with pytest.raises(InputError, match="A sheet holds 2 rows"):
        restore_folder(tmp_path / "out", tmp_path / "back.xlsx")
    assert not (tmp_path / "back.xlsx").exists()


def test_a_word_for_no_value_is_restored_as_written(workspace, tmp_path):
    table = [["id", "sex"], ["1", "NULL"], ["2", "male"], ["3", "NULL"]]
    clean_file(workspace, write_csv(tmp_path / "in.csv", table), tmp_path / "out")
    restore_folder(tmp_path / "out", tmp_path / "back.csv")
    assert read_csv(tmp_path / "back.csv") == table


def test_a_cover_sheet_is_not_taken_for_the_table(workspace, tmp_path):
    with Workbook(tmp_path / "in.xlsx") as book:
        book.add_worksheet("About").write_column(0, 0, ["Exported", "today"])
        book.add_worksheet("Runs").write_column(0, 0, ["Run", "SRR1", "SRR2"])
    with pytest.raises(InputError, match="on the sheet Runs"):
        clean_file(workspace, tmp_path / "in.xlsx", tmp_path / "out")

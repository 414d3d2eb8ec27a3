import csv
import gzip
import io
from datetime import date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from n3c_assets.core.errors import InputError
from n3c_assets.core.tables import ColumnType, ReadOptions, read_rows, read_table, refused_rows
from n3c_assets.core.tables.spellings import month_of_birth

TYPES = {"id": ColumnType.ID, "day": ColumnType.DATE, "note": ColumnType.TEXT}
CLEAN = "id,day,note\n1,2020-03-01,café\n2,2020-03-25,\n"
ROWS = [("1", date(2020, 3, 1), "café"), ("2", date(2020, 3, 25), None)]


@pytest.fixture
def read(connection, tmp_path):
    def run(content, types=TYPES, **options):
        path, target = tmp_path / "in [1].csv", tmp_path / "out.parquet"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        table = read_table(connection, path, target, ReadOptions(types, **options))
        good = connection.execute(f"FROM {table.good_rows(target)} ORDER BY _line").fetchall()
        query = refused_rows(connection, path, target, table)
        refused = connection.execute(f"{query} ORDER BY line").fetchall()
        assert table.rows == len(good) + len(refused)
        return [row[:-1] for row in good], refused, table

    return run


@pytest.mark.parametrize("types", [TYPES, {}])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN + "\n\n",
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", " | "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 1),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n", 1),
        CLEAN + ",,\n,,\n",
        CLEAN.replace("\n", "\n--,---,----\n", 1) + "\n(2 rows affected)\n",
        "Extract of March\n\n" + CLEAN,
        "Extract of March,,\n,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.encode("utf-16"),
        gzip.compress(CLEAN.encode(), mtime=0),
        '"id"|"day"|"note"\r\n"1"|"2020-03-01"|"café"\r\n"2"|"2020-03-25"|""\r\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, content, types):
    expected = ROWS if types else [(i, str(day), note) for i, day, note in ROWS]
    rows, refused, table = read(content, types)
    assert (rows, refused, list(table.columns)) == (expected, [], ["id", "day", "note"])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("2020-03-01 00:00:00", "2020-03-25T10:00:00.123Z"),
        ("20200301", "20200325"),
        ("1583020800", "1585094400"),
        ("01-MAR-20 01.02.03.000000 PM", "25-MAR-20 01.02.03.000000 AM"),
        ("3/1/2020 1:02:03 PM", "3/25/2020 11:02:03 AM"),
        ("01-Mar-20", "25-MAR-20"),
        ("03-01-2020", "03-25-2020"),
        ("03/01/2020", "03/25/2020 14:30"),
        ("01.03.2020", "25.03.2020"),
        ("3/1/20", "3/25/20"),
        ("01MAR2020", "25MAR2020:10:00:00"),
        ('"March 1, 2020"', '"March 25, 2020"'),
        (" 2020/3/1", "2020/03/25 "),
    ],
)
def test_date_spellings(read, first, second):
    assert read(f" ID ,Day,NOTE\n1.0,{first},café\n 2,{second},\n")[:2] == (ROWS, [])


def test_date_order_is_settled_for_the_column_and_never_guessed(read):
    content = "id,day,note\n1,03/04/2020,a\n"
    assert read(content)[1] == [
        (2, "1,03/04/2020,a", "day is ambiguous: it may put the day or the month first")
    ]
    assert read(content, date_order="day-first")[0][0][1] == date(2020, 4, 3)
    rows, refused, _ = read(content + "2,03/25/2020,b\n3,03/26/2020,c\n4,27/03/2020,d\n")
    assert [row[1] for row in rows] == [date(2020, 3, 4), date(2020, 3, 25), date(2020, 3, 26)]
    assert [line for line, *_ in refused] == [5]


def test_twelve_hour_times_and_births(read):
    types = {"at": ColumnType.DATETIME, "born": ColumnType.BIRTH, "month": ColumnType.BIRTH}
    rows = read("at|born|month\n01-MAR-20 01.02.03.500000 PM|01-JAN-45|1980-07\n", types)[0]
    assert [tuple(value.isoformat() for value in row) for row in rows] == [
        ("2020-03-01T13:02:03.500000", "1945-01-01T00:00:00", "1980-07-01T00:00:00")
    ]
    assert isinstance(rows[0][0], datetime)


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("integer", "7", ["1.5", "0x1F", "1_000", "seven", "99999999999999999999", "NA"]),
        ("integer", "7", ["1.23457E+11", "1.25E+01", "12 34"]),
        ("float", "7.5", ["1e999", "inf", "nan", "1_0", "<5", "1,5"]),
        ("date", "2020-01-02", ["epoch", "infinity", "2020-01-02 junk", "2020-02-30", "01-02-03"]),
        ("datetime", "2020-01-02 10:00:00", ["2020-01-02 10:00:00-05", "2020-01-02 10:00+05"]),
    ],
)
def test_a_value_is_never_altered_or_emptied_in_silence(read, kind, good, bad):
    lines = "".join(f"x|{value}\n" for value in [good, "", *bad])
    rows, refused, _ = read(f"a|b\n{lines}", {"a": ColumnType.TEXT, "b": ColumnType(kind)})
    assert [str(row[1]) for row in rows] == [good, "None"]
    assert [(line, raw) for line, raw, _ in refused] == [
        (n, f"x|{v}") for n, v in enumerate(bad, 4)
    ]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("a;b\nx;1,5\nx;1.200,25\nx;3\n", [1.5, 1200.25, 3]),
        ('a,b\nx,"1,200.5"\nx,"1,200"\n', [1200.5, 1200]),
        ("a|b\nx|1,200\n", []),
        ("a|b\nx|1 200.5\nx|\u22123.5\n", [1200.5, -3.5]),
        ("a;b\nx;1\u202f200,5\nx;2\u00a0000\n", [1200.5, 2000]),
        ("a|b\nx|NULL\nx|2\n", [None, 2]),
        ("a;b\nx;1.500,5\nx;2.000\n", [1500.5, 2000]),
    ],
)
def test_number_spellings(read, content, values):
    assert [
        row[1] for row in read(content, {"a": ColumnType.TEXT, "b": ColumnType.FLOAT})[0]
    ] == values


@pytest.mark.parametrize("before", [0, 200])
def test_a_word_for_no_value_is_found_also_where_only_text_has_it(read, before):
    rows = read("id,day,note\n" + "1,2020-03-01,a\n" * before + "NULL,2020-03-01,NULL\n")[0]
    assert rows[-1] == (None, date(2020, 3, 1), None)


def test_a_late_word_for_no_value_beside_empty_text(read):
    rows, refused, _ = read("id,day,note\n" + "1,2020-03-01,\n" * 200 + "2,NULL,NULL\n")
    assert (rows[-1], refused) == (("2", None, None), [])


def test_null_is_text_in_a_file_that_leaves_cells_empty(read):
    assert [row[2] for row in read("id,day,note\n1,,NULL\n2,2020-03-01,NA\n")[0]] == ["NULL", "NA"]


@pytest.mark.parametrize(("first", "refused"), [("13/01/2020", [2]), ("01/01/2020", [])])
def test_first_lines_do_not_overrule_the_rest_of_a_column(read, first, refused):
    days = [first, *["01/01/2020"] * 120, "03/04/2020", "03/25/2020", "03/26/2020"]
    rows, found, _ = read("id,day\n" + "".join(f"1,{day}\n" for day in days))
    assert (rows[-3][1], [line for line, *_ in found]) == (date(2020, 3, 4), refused)


def test_a_separator_in_unquoted_text_never_shifts_a_row(read):
    lines = "a|b|c\n" + "1|text|\n" * 200 + "2|one|two|\n"
    rows, refused, _ = read(lines, {})
    assert (len(rows), refused) == (200, [(202, "2|one|two|", "has too many fields")])


def test_a_wide_table_with_a_bad_row(read):
    header, row = ",".join(f"c{n}" for n in range(400)), "1," * 399
    rows, refused, _ = read(f'{header}\n{row}a\n{row}"b,c"\n{row[2:]}"d,e"\n1,2\n', {})
    assert ([row[-1] for row in rows], [line for line, *_ in refused]) == (["a", "b,c"], [4, 5])


def test_codes_lose_their_padding(read):
    types = {"a": ColumnType.CODE, "b": ColumnType.TEXT}
    assert read("a|b\nIP  |x \n |y\n", types)[0] == [("IP", "x "), (None, "y")]


def test_text_survives_long_lines_and_old_line_ends(read):
    long = "x" + "é€" * 2000
    assert read(f"a,b\n1,{long}\n", {})[0] == [("1", long)]
    assert read('a,b\r1,"x\ny"\r2,z\r', {})[0] == [("1", "x\ny"), ("2", "z")]


def test_a_whole_number_may_have_an_exponent_that_hides_no_digit(read):
    content = "a|b\nx|2E+00\nx|1.205E+03\nx|1.20500E+03\n"
    rows = read(content, {"a": ColumnType.TEXT, "b": ColumnType.INTEGER})[0]
    assert [row[1] for row in rows] == [2, 1205, 1205]


@pytest.mark.parametrize(
    ("content", "notes"),
    [
        ('"id"|"note"|"x"\n"1"|"a ""b""|c"|""\n"2"|"C:\\"|""\n', ['a "b"|c', "C:\\"]),
        (
            '"id"|"note"|"x"\n1|"a \\"b\\"|c"|\n2|"C:\\d"|\n3|"D:\\"|"y"\n',
            ['a "b"|c', "C:\\d", "D:\\"],
        ),
        ('id|note|x\n1|"Big" toe|\n2|5" tall|\n3|"open|\n', ['"Big" toe', '5" tall', '"open']),
        ('id,x,note\n1,,"two\r\nlines"\n2,,b\n', ["two\r\nlines", "b"]),
        ('id, note\n"1", "a \\"b\\""\n"2", "c"\n', ['a "b"', "c"]),
    ],
)
def test_quoting_dialects(read, content, notes):
    rows, refused, table = read(content, {})
    assert ([row[list(table.columns).index("note")] for row in rows], refused) == (notes, [])


def test_bad_rows_keep_their_true_line_and_text_and_swallow_nothing(read):
    lines = [
        b'"id","day","note"',
        '1,2020-01-01,"é\nb"'.encode(),
        b'2,2020-01-01,"stray',
        b"3,2020-01-01,fine",
        b'4,2020-01-01,also"',
        b"",
        b"5,2020-01-01",
        b"6,2020-01-01,a,b",
        b"7,2020-01-01,\xff",
        b'8,never,"x\ny"',
        b"9,2020-01-01,last",
    ]
    rows, refused, _ = read(b"\n".join(lines))
    assert [row[0] for row in rows] == ["1", "3", "4", "9"]
    assert refused == [
        (4, '2,2020-01-01,"stray', "has an unmatched quote"),
        (8, "5,2020-01-01", "has too few fields"),
        (9, "6,2020-01-01,a,b", "has too many fields"),
        (10, "7,2020-01-01,\\xff", "has bytes that are not text in the file's encoding"),
        (11, '8,never,"x\ny"', "day is not a date, or has a time zone offset"),
    ]


def test_parquet_and_workbooks(read, connection, tmp_path):
    import xlsxwriter

    connection.execute(
        f"""COPY (FROM (VALUES (1, '2020-03-01', 'café'), (2, '2020-03-25', ''), (3, 'x', 'y'))
        t("ID", day, note)) TO '{tmp_path}/t.parquet'"""
    )
    rows, refused, _ = read((tmp_path / "t.parquet").read_bytes())
    assert (rows, [row[:2] for row in refused]) == (ROWS, [(3, '{"ID":3,"day":"x","note":"y"}')])
    with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "d/m/yy"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["Title"], list(TYPES), *([int(i), *r] for i, *r in ROWS)]):
            sheet.write_row(number, 0, row)
        book.add_worksheet().write_row(0, 0, ["day", "When it happened"])
    assert read((tmp_path / "t.xlsx").read_bytes())[0] == ROWS
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        for _ in range(2):
            book.add_worksheet().write_row(0, 0, list(TYPES))
    with pytest.raises(InputError, match="A sheet after its first"):
        read((tmp_path / "t.xlsx").read_bytes())


def test_empty_files(read):
    assert read("")[:2] == read("id,day,note")[:2] == read("id,day,note\r\n")[:2] == ([], [])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,ID\n1,2\n", "two columns named id"),
        ("note\nx\n", "has no column id"),
        ("id,day\n1,2020-01-01\n2,soon\n", "line 3: day is not a date"),
        ("PAR1 and no more", "damaged Parquet"),
    ],
)
def test_small_tables_stop_at_a_fault(connection, tmp_path, content, message):
    (tmp_path / "rules.csv").write_text(content)
    with pytest.raises(InputError, match=f"rules.csv.*{message}"):
        read_rows(connection, tmp_path / "rules.csv", tmp_path, TYPES, required=["id"])


@settings(max_examples=40)
@given(
    notes=st.lists(st.text('ab"\\|,\n é', min_size=1, max_size=8), min_size=1, max_size=5),
    delimiter=st.sampled_from("|,"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
)
def test_whatever_the_csv_module_writes_is_read_back(read, notes, delimiter, quoting):
    text = io.StringIO()
    rows = [(str(n), date(2020, 1, 1), note) for n, note in enumerate(notes)]
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows([list(TYPES), *rows])
    assert read(text.getvalue())[:2] == (rows, [])


@pytest.mark.parametrize("end", ["", "\n"])
def test_r_writes_no_text_as_a_bare_na_and_the_code_in_quotes(read, end):
    content = f'"id","day","note"\n1,NA,NA\n2,NA,"NA"\n{end}3,NA,""\n'
    assert read(content)[0] == [("1", None, None), ("2", None, "NA"), ("3", None, None)]


@pytest.mark.parametrize(("word", "note"), [(".", "."), ("NaN", "NaN"), (r"\\N", None)])
def test_other_programs_words_for_no_value(read, word, note):
    assert read(f"id,day,note\n{word},{word},{word}\n")[:2] == ([(None, None, note)], [])


@pytest.mark.parametrize(
    ("text", "time"),
    [
        ("01MAR2020:13:02:03.500", "13:02:03.500000"),
        ("01MAR20:13:02", "13:02:00"),
        ("2020-03-01-13.02.03.000000", "13:02:03"),
        ("Mar  1 2020  1:02:03:500PM", "13:02:03.500000"),
        ("20200301130203", "13:02:03"),
        ("20200301 13:02", "13:02:00"),
        ("20200301.0", "00:00:00"),
    ],
)
def test_times_as_databases_write_them(read, text, time):
    rows = read(f"id|at\n1|{text}\n", {"id": ColumnType.ID, "at": ColumnType.DATETIME})[0]
    assert [str(at) for _, at in rows] == [f"2020-03-01 {time}"]


@pytest.mark.parametrize("word", ["NULL", r"\N"])
def test_empty_strings_do_not_outvote_a_word_for_no_value(read, word):
    rows = read(f"id,day,note\n1,2020-03-01,\n2,2020-03-01,\n3,2020-03-01,{word}\n")[0]
    assert [row[2] for row in rows] == [None, None, None]


def test_whole_numbers_from_a_decimal_column(read):
    rows = read("a|b\nx|3.0000000000\nx|0E-10\nx|0E-9\n", {"b": ColumnType.INTEGER})[0]
    assert [row[1] for row in rows] == [3, 0, 0]


@pytest.mark.parametrize(
    ("sent", "births"),
    [
        ("1980 198107 1982-01 1983.0", [(1980, None), (1981, 7), (1982, 1), (1983, None)]),
        ("1980-01-01 1931", [(1980, 1), (1931, None)]),
        # SAS's day numbers, and YYMMDD.
        ("1980 12000 -365", []),
        ("200105 200125", []),
    ],
)
def test_a_birth_may_be_only_a_year_or_its_month(read, connection, sent, births):
    rows = read("\n".join(["born", *sent.split(), ""]), {"born": ColumnType.BIRTH})[0]
    query = f"SELECT year(born), {month_of_birth('born')} FROM (SELECT ? AS born)"
    assert [connection.execute(query, list(row)).fetchone() for row in rows] == births


def test_a_compact_date_may_be_in_any_year_as_in_athenas_files(read):
    content = "day\n19700101\n00170517\n00010101\n03042012\n00000000\n"
    rows, refused, _ = read(content, {"day": ColumnType.DATE})
    assert rows == [(date(1970, 1, 1),), (date(17, 5, 17),), (date(1, 1, 1),)]
    assert [line for line, *_ in refused] == [5, 6]

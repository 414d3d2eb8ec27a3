import csv
import gzip
import io
import json
import random

import pytest
import xlsxwriter

from n3c_assets.biomarkers.pipeline import assign_files
from n3c_assets.biomarkers.reading import cut_into_pieces
from n3c_assets.biomarkers.tsv import Row, record_from
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.synthetic.biomarkers import write_json
from n3c_assets_tests.biomarkers.curating import assigned, ids, marker, published, sql


def row(name, text, entity_id="UPKB:P1", **cells):
    given = {"biomarker_id": name, "biomarker": text, "assessed_biomarker_entity_id": entity_id}
    usual = {"assessed_entity_type": "Protein", "condition_id": "DOID:1", "tag": "biomarker"}
    return list((dict.fromkeys(Row._fields, "") | usual | given | cells).values())


ROWS = [
    list(Row._fields),
    row("p", "increased TNF-α, raised", evidence_source="PubMed:1", evidence='a "b";|c\nd'),
    row("q", "decreased IL6", condition_id="", exposure_agent_id="CHEBI:2"),
    row("p", "increased CRP", "UPKB:P2", specimen="blood", loinc_code="1988-5"),
    row("p", "increased TNF-α, raised", evidence_source="PubMed:2", tag="condition;biomarker"),
]
RECORDS = [marker("increased TNF-α"), marker("decreased IL6")]


def delimited(rows, delimiter="\t", **options):
    csv.writer(text := io.StringIO(), delimiter=delimiter, **options).writerows(rows)
    return text.getvalue()


def workbook(rows):
    with xlsxwriter.Workbook(data := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for number, cells in enumerate(rows):
            sheet.write_row(number, 0, cells)
    return data.getvalue()


def sent(project, data):
    path = project.home / "sent"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return assigned(project, path)


def quarantined(project):
    return sql(project, "SELECT line, reason FROM quarantine.rows ORDER BY line")


def test_rows_become_records(project):
    panel, exposed = sent(project, delimited(ROWS))

    first, second = panel["biomarker_component"]
    assert [source["id"] for source in first["evidence_source"]] == ["1", "2"]
    assert first["evidence_source"][0]["evidence_list"] == [
        {"evidence": 'a "b"'},
        {"evidence": "c\nd"},
    ]
    assert panel["evidence_source"][0]["tags"] == [{"tag": "condition"}]
    assert (second["assessed_entity_type"], second["specimen"][0]["loinc_code"]) == (
        "protein",
        "1988-5",
    )
    assert exposed["exposure_agent"]["id"] == "CHEBI:2"


def test_tables_as_spreadsheets_save_them(project):
    sent(project, delimited(ROWS))
    header = [name.replace("_", " ").title() for name in ROWS[0]]
    for data in (
        delimited(ROWS).encode("utf-16"),
        delimited(ROWS, ",").encode("utf-8-sig"),
        delimited(ROWS, ";", quoting=csv.QUOTE_ALL),
        delimited([["My biomarkers"], [], header, *ROWS[1:3], [""] * 16, *ROWS[3:]]),
        delimited([[*cells[::-1], "", ""] for cells in ROWS]),
        gzip.compress(delimited(ROWS, lineterminator="\n").encode()),
        workbook(ROWS),
    ):
        assert ids(sent(project, data)) == [("AA0001-1", 2), ("AA0002-1", 2)]


def test_json_as_programs_write_it(project):
    sent(project, json.dumps(RECORDS))
    lines = "\r\n\r\n".join(json.dumps(each, ensure_ascii=False) for each in RECORDS)
    for data in (
        json.dumps(RECORDS, indent=2).encode("utf-8-sig"),
        json.dumps(RECORDS, ensure_ascii=False).encode("utf-16"),
        lines.encode("utf-8-sig"),
        gzip.compress(lines.encode()),
        "\n".join(json.dumps(each, indent=1) for each in RECORDS),
    ):
        assert ids(sent(project, data)) == [("AA0001-1", 2), ("AA0002-1", 2)]


def test_quarantined_records_use_up_no_id(either):
    no_entity = marker("b")
    del no_entity["biomarker_component"][0]["assessed_biomarker_entity_id"]
    records = [marker("a") | {"condition": None}, no_entity, 7, {"biomarker_component": []}]
    records += [marker("c") | {"$own": 1}, marker("d") | {"own": {"a.b": [1.5]}, "score": 2}]

    [found] = sent(either, "\n".join(['{"cut', *map(json.dumps, records)]))

    assert (found["biomarker_id"], found["own"], found["score"]) == ("AA0001-1", {"a.b": [1.5]}, 2)
    assert quarantined(either) == [
        (1, "is not valid JSON"),
        (2, "has neither a condition ID nor an exposure agent ID"),
        (3, "has no text for assessed_biomarker_entity_id in component 1"),
        (4, "is not a JSON object"),
        (5, "has no biomarker_component with an entity ID"),
        (6, "has a key that starts with $ or holds a NUL"),
    ]


def test_records_past_a_limit_are_quarantined(on_mongodb, tmp_path):
    def nested(levels):
        return json.loads("[" * levels + "]" * levels)

    project = Project.create(tmp_path, on_mongodb)
    # A megabyte of JSON, and six of BSON.
    extras = [
        {"own": [0] * 500_000},
        {"own": nested(40)},
        {"score": nested(300)},
        {"own": nested(300)},
    ]
    records = [*(marker() | extra for extra in extras), marker(condition="D" * 201)]

    found = sent(project, json.dumps([*records, marker() | {"own": nested(39)}]))

    assert ids(found) == [("AA0001-1", 0)]
    assert [reason for _, reason in quarantined(project)] == [
        "takes more than 4,194,304 bytes to store",
        *["is nested more than 40 levels deep"] * 3,
        "has a condition.id of over 200 bytes",
    ]


def test_a_misnamed_column_is_reported(project, tmp_path):
    (path := tmp_path / "a.tsv").write_text(delimited(ROWS).replace("loinc_code", "loinc"))

    [submission] = assign_files(project, [path])

    assert list(map(str, submission.remarks))[:2] == [
        "a.tsv: Warning: columns that are not among the 16 are left out: loinc.",
        "a.tsv: Warning: columns that it lacks are taken as empty: loinc_code.",
    ]


@pytest.mark.parametrize("step", [1, -1])
def test_a_panel_with_a_broken_row_gets_no_id(project, step):
    rows = [*ROWS, [*row("p", "third, last", "UPKB:P3"), "surplus"]]

    found = sent(project, delimited(cells[::step] for cells in rows))

    assert [each["biomarker_component"][0]["biomarker"] for each in found] == ["decreased IL6"]
    assert quarantined(project)[0] == (2, "shares its biomarker_id with a broken row")


def test_schema_faults_are_warnings(project, tmp_path):
    faulty = marker() | {"best_biomarker_role": [{"role": "new"}], "citation": "none"}

    [submission] = assign_files(project, [write_json(tmp_path / "a.json", [marker("a"), faulty])])

    assert list(map(str, submission.remarks)) == [
        "a.json record 2: Warning: best_biomarker_role.role is not a known role.",
        "a.json record 2: Warning: citation is not a list.",
    ]
    assert published(project) == ["AA0001-1", "AA0002-1"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (json.dumps(RECORDS)[:-40].encode(), "not valid JSON"),
        (b'[{"a": 1}, {"a": 2,,}, {"a": 3}]', "near record 2"),
        (b'{\n"a": 1}\n{\n"a": 2,,}\n{\n"a": 3}', "near record 2"),
        (gzip.compress(json.dumps(RECORDS).encode())[:-20], "cut short"),
        (b"name,value\na,1\n", "no column biomarker_id"),
    ],
)
def test_an_unusable_file_stops_all_before_any_id(project, tmp_path, data, cause):
    (bad := tmp_path / "bad").write_bytes(data)

    with pytest.raises(InputError, match=cause):
        assign_files(project, [write_json(tmp_path / "good.json", RECORDS), bad])

    assert published(project) == []


def test_damaged_files_end_in_a_result_or_a_clear_error(project):
    choices = random.Random(7)
    samples = [delimited(ROWS), json.dumps(RECORDS), "\n".join(map(json.dumps, RECORDS))]
    for sample in samples * 6:
        data = bytearray(sample.encode())
        for _ in range(3):
            at = choices.randrange(len(data))
            data[at : at + choices.randrange(9)] = choices.choices(b'"\t\n\0\xff{[,\\', k=1)
        (path := project.home / "damaged").write_bytes(data)
        try:
            [submission] = assign_files(project, [path])
        except InputError:
            continue
        assert submission.balance.holds


def test_any_value_in_any_field_is_assigned_or_quarantined(either):
    def variants(value):
        yield from (None, 3, "text", [], [None, "a"], {}, {"a": []}, [[{"b": 1e300}]])
        if isinstance(value, dict):
            for key in value:
                yield from (value | {key: other} for other in variants(value[key]))
        elif isinstance(value, list) and value:
            yield from ([other, *value[1:]] for other in variants(value[0]))

    odd = list(variants(marker()))
    as_bases = [json.loads(json.dumps(r).replace("DOID:1", f"D:{n}")) for n, r in enumerate(odd)]
    plain = [marker(condition=f"D:{n}", source=2) for n in range(len(odd))]
    records = [marker(), *odd, *as_bases, *plain]

    found = sent(either, json.dumps(records))

    assert len(found) + len(quarantined(either)) == len(records)
    assert sql(either, "SELECT count(DISTINCT biomarker_id) FROM biomarkers.components") == [
        (len(sql(either, "FROM biomarkers.records")),)
    ]


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [
        ({"best_biomarker_role": "risk"}, {"best_biomarker_role": "safety"}, ["their roles"]),
        ({"best_biomarker_role": "risk;safety"}, {"best_biomarker_role": "safety"}, []),
        ({}, {"evidence": "It rose."}, ["its evidence"]),
        ({"exposure_agent_id": "CHEBI:1"}, {"exposure_agent_id": "CHEBI:1"}, ["exposure agent"]),
    ],
)
def test_cells_that_a_record_leaves_out_are_warned_of(first, second, words):
    _, warnings = record_from([row("a", "high", **first), row("a", "high", **second)])
    assert all(word in warning for word, warning in zip(words, warnings, strict=True))


def test_rows_are_grouped_by_biomarker_index_where_there_is_no_id(tmp_path):
    rows = [["biomarker_index", *Row._fields[1:]], row("7", "a"), row("8", "b"), row("7", "c")]
    (tmp_path / "new.tsv").write_text("".join("\t".join(cells) + "\n" for cells in rows))
    with Project.temporary() as project, project.connect() as connection:
        found = cut_into_pieces(connection, tmp_path / "new.tsv", tmp_path)
        texts = [[cells[1] for cells in json.loads(text)] for _, text, _ in found.pieces]
    assert (texts, found.warnings) == ([["a", "c"], ["b"]], [])

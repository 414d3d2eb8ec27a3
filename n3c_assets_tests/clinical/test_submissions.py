"""Which zips are taken, in which order, and how their files are read."""

import csv
import gzip
import hashlib
import zipfile
import zlib
from datetime import date

import inflate64
import pytest

from n3c_assets.clinical.packages import match_tables
from n3c_assets.clinical.pipeline import ingest
from n3c_assets.clinical.sites import Site, add_site
from n3c_assets.clinical.submissions import open_inbox
from n3c_assets.clinical.verdicts import find_verdict
from n3c_assets.clinical.zip_names import date_and_revision, why_not_taken
from n3c_assets.core.archives import Member, extract_member, list_members
from n3c_assets.core.errors import DidNotPassError, InputError
from n3c_assets_tests.clinical.extracts import (
    as_csv,
    measurement,
    person,
    rows,
    rules,
    visit,
    write_zip,
)

SITE = Site(id=1, abbreviation="abc", name="", cdm="pedsnet", folder="abc")


@pytest.mark.parametrize(
    ("name", "taken"),
    [
        ("abc_omop_20240101.zip", True),
        ("N3C_ABC_PEDSnet_final.ZIP", True),
        ("abc_act_20240101.zip", False),
        ("xyz_omop_20240101.zip", False),
        ("abc_omop_20240101.zip.filepart", False),
        ("._abc_omop_20240101.zip", False),
    ],
)
def test_names_that_the_sensor_takes(name, taken):
    assert (why_not_taken(SITE, name) is None) == taken


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("abc_omop_20310102_10.zip", (date(2031, 1, 2), 10)),
        ("abc_omop_12252020.zip", (date(2020, 12, 25), 0)),
        ("abc_omop_2021-03-04 (2).zip", (date(2021, 3, 4), 2)),
        ("Synthea27Nj_5.4.zip", None),
    ],
)
def test_dates_in_names(name, expected):
    assert date_and_revision(SITE, name) == expected


def test_an_older_submission_never_replaces_a_newer_one(project, submit):
    submit({"person": [person(1), person(2)]}, "abc_omop_20240101_10.zip")
    with pytest.raises(DidNotPassError, match="older than abc_omop_20240101_10"):
        submit({"person": [person(1)]}, "abc_omop_20240101_9.zip")
    with pytest.raises(InputError, match="in the future"):
        submit({"person": [person(1)]}, "abc_omop_29990101.zip")

    assert rows(project, "SELECT count(*) FROM lds.person") == [(2,)]


def test_the_same_zip_again_changes_nothing(project, site, tmp_path):
    path = write_zip(tmp_path / "extract.zip", {"person": [person(1)]})
    first, lds = ingest(project, "abc", path), project.lake.current("lds")

    assert ingest(project, "abc", path) == first
    assert project.lake.current("lds") == lds
    [kept] = open_inbox(project, site).submissions
    assert kept.file.sha256 == hashlib.sha256(path.read_bytes()).hexdigest()
    assert project.lake.path(kept.file).read_bytes() == path.read_bytes()


def _encrypted(data):
    at = data.index(b"PK\x01\x02") + 8
    return data[:at] + b"\x01" + data[at + 1 :]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: b"", "empty"),
        (lambda data: data[:-30], "cut short"),
        (lambda data: data[:60] + b"\xff" * 9 + data[69:], "damaged"),
        (_encrypted, "encrypted"),
    ],
)
def test_a_broken_zip_is_refused_and_the_site_is_told(project, site, tmp_path, spoil, cause):
    path = write_zip(tmp_path / "extract.zip", {"person": [person(1)]})
    path.write_bytes(spoil(path.read_bytes()))

    with pytest.raises(InputError, match=cause):
        ingest(project, "abc", path)
    assert find_verdict(project, site, 1).outcome == "refused"
    assert cause in project.path("drop/abc/outgoing/extract_verdict.txt").read_text()


@pytest.mark.parametrize("setting", ["LARGEST_ZIP", "LARGEST_UNPACKED"])
def test_an_oversized_zip_is_refused(submit, monkeypatch, setting):
    monkeypatch.setenv(f"N3C_SUBMISSIONS__{setting}", "50B")
    with pytest.raises(InputError, match="over the limit of 50"):
        submit({"person": [person(1)]})


def test_files_are_matched_by_their_whole_name():
    names = [
        "../../x/Person.CSV",
        "OLD_PERSON.csv",
        "cdm.death.tsv.gz",
        "note_2.csv",
        "note_1.csv",
        "note_nlp.csv",
        "visit occurrence/part-0000-ab.snappy.parquet",
    ]
    members = [Member(n, name, 1) for n, name in enumerate(names)]
    tables = {name: name for name in ("person", "death", "note", "note_nlp", "visit_occurrence")}

    matched = match_tables(members, tables)
    positions = {name: [m.position for m in files] for name, files in matched.tables.items()}
    assert positions == {
        "person": [0],
        "death": [2],
        "note": [4, 3],
        "note_nlp": [5],
        "visit_occurrence": [6],
    }
    assert matched.unknown == [members[1]]
    with pytest.raises(InputError, match="Both"):
        match_tables([*members, Member(9, "backup/person.csv", 1)], tables)


def test_dialects_give_the_same_rows(project, connection, tmp_path):
    def visits(first, second):
        days = [dict.fromkeys(("visit_start_date", "visit_end_date"), d) for d in (first, second)]
        return [visit(n, 1, discharge_to_concept_id=8536, **day) for n, day in enumerate(days)]

    plain = visits("2021-03-04", "2021-03-14")
    (tmp_path / "plain.csv").write_text(as_csv(plain))
    connection.execute(f"COPY (FROM '{tmp_path}/plain.csv') TO '{tmp_path}/visits.parquet'")
    exporter = {"delimiter": "|", "quoting": csv.QUOTE_ALL, "lineterminator": "\r\n"}
    dialects = {
        "DATAFILES/VISIT_OCCURRENCE.CSV": as_csv(visits("04-MAR-21", "14-MAR-21"), **exporter),
        "a/b/visit_occurrence.tsv.gz": gzip.compress(as_csv(plain, delimiter="\t").encode()),
        "Visit_Occurrence.csv": "\ufeffVisits\n\n" + as_csv(visits("4/3/2021", "14/3/2021")),
        "../../visit_occurrence.parquet": (tmp_path / "visits.parquet").read_bytes(),
    }
    for number, (name, content) in enumerate(dialects.items()):
        add_site(project, f"s{number}", "omop")
        files = {name: content, "person": [person("1.0")]}
        ingest(project, f"s{number}", write_zip(tmp_path / "extract.zip", files))

    query = "SELECT visit_start_date, discharged_to_concept_id, count(*) FROM lds.visit_occurrence"
    expected = [(date(2021, 3, 4), 8536, 4), (date(2021, 3, 14), 8536, 4)]
    assert rows(project, f"{query} GROUP BY ALL ORDER BY 1") == expected


def test_dates_that_fit_both_orders_follow_the_other_files_or_are_held(project, submit):
    deaths = [{"person_id": 1, "death_date": "03/04/2022"}]
    held = submit({"person": [person(1)], "death": deaths})
    assert "day or the month first" in held.errors[0].message

    visits = [visit(1, 1, visit_start_date="25/12/2021")]
    submit({"person": [person(1)], "death": deaths, "visit_occurrence": visits})
    assert rows(project, "SELECT death_date FROM lds.death") == [(date(2022, 4, 3),)]


def test_unknown_files_and_columns_are_reported(submit):
    persons = "Our patients\n" + as_csv([person(1, shoe_size=9, day_of_birth="NULL")])
    verdict = submit({"person.csv": persons, "readme.txt": "Hello"})

    assert verdict.outcome == "passed"
    assert {"unknown_files", "unknown_columns", "no_manifest", "title_lines"} <= rules(
        verdict, "warn"
    )
    assert "null_word" in rules(verdict, "info")
    assert any("shoe_size" in finding.message for finding in verdict.findings)


@pytest.mark.parametrize("method", ["lzma", "deflate64"])
def test_a_zip_of_other_compression_is_read(tmp_path, method):
    text, path = as_csv([person(n) for n in range(3000)]).encode(), tmp_path / "extract.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_LZMA) as archive:
        if method == "lzma":
            archive.writestr("person.csv", text)
        else:
            deflater, entry = inflate64.Deflater(), zipfile.ZipInfo("person.csv")
            archive.writestr(entry, deflater.deflate(text) + deflater.flush())
            entry.compress_type, entry.file_size, entry.CRC = 9, len(text), zlib.crc32(text)
    extract_member(path, list_members(path, len(text))[0], tmp_path / "person.csv")
    assert (tmp_path / "person.csv").read_bytes() == text


def test_rows_of_many_parts_keep_their_own_file_and_line(project, submit):
    parts = {
        f"measurement_{part}.csv": as_csv([measurement(part * 10 + n, 1) for n in range(10)])
        for part in range(12)
    }
    parts["measurement_7.csv"] += as_csv([measurement(999, 2)]).split("\n", 1)[1]

    submit({"person": [person(1)], **parts})

    assert rows(project, "SELECT count(*) FROM lds.measurement") == [(120,)]
    assert rows(project, "SELECT file, line FROM quarantine.rows") == [("measurement_7.csv", 12)]


@pytest.mark.parametrize(
    "form",
    [
        "note00000000000{}.csv",
        "note_0_{}_0.csv.gz",
        "NOTE.csv_0_{}_0.csv.gz",
        "note000{}_part_00.gz",
        "note_{}_of_2.dsv",
        "note - part {}.gz.parquet",
    ],
)
def test_parts_are_matched_as_warehouses_number_them(form):
    members = [Member(n, form.format(n), 1) for n in (1, 2)]
    assert match_tables(members, {"note": "note"}).tables == {"note": members}

"""Exports as files and into a real PostgreSQL server."""

import csv
import hashlib
import json
from unittest.mock import patch

import duckdb
import psycopg
import pytest

from n3c_assets.clinical.releases import postgres
from n3c_assets.clinical.releases.export import export_duckdb, export_folder, prepare_export
from n3c_assets.clinical.releases.postgres import export_postgres
from n3c_assets.clinical.releases.withdrawals import withdraw_site
from n3c_assets.clinical.set_names import SetName
from n3c_assets.core.errors import InputError, N3cError, UnavailableError
from n3c_assets_tests.clinical.extracts import measurement, person
from n3c_assets_tests.clinical.privacy.centres import Centre, concept
from n3c_assets_tests.servers.postgres import PASSWORD, postgres_server

TABLES = {
    "person": [person(1, location_id=1), person(2, year_of_birth=1920)],
    "location": [{"location_id": 1, "zip": "21205", "state": "Maryland", "city": "Baltimore"}],
    "measurement": [measurement(n, 1, measurement_source_value="29463-7") for n in range(25)],
}
CONCEPTS = {"concept": [concept(3025315, "29463-7", '=SUM(1), "weight"\\'), concept(5, "-5")]}


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    return Centre.create(tmp_path_factory.mktemp("exports"), concepts=CONCEPTS).submit(TABLES)


@pytest.fixture(scope="module")
def server():
    with postgres_server() as running:
        yield running


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_folder_holds_one_set_and_nothing_of_the_lds(centre, n3c, tmp_path, suffix):
    out = tmp_path / "it's out"
    command = ["release", "export", "safe_harbor", "--format", suffix, "--out", out]
    n3c("-C", centre.project.home, *command)

    def read(table):
        return getattr(duckdb, f"read_{suffix}")(str(out / f"{table}.{suffix}"))

    keys = read("measurement").select("measurement_id").fetchall()
    assert keys == centre.rows("SELECT measurement_id FROM safe_harbor.measurement")
    checksums = json.loads((out / "manifest.json").read_text())["sha256"]
    assert all(
        hashlib.sha256((out / n).read_bytes()).hexdigest() == s for n, s in checksums.items()
    )
    notes = (out / "RELEASE_NOTES.md").read_text()
    assert "| person | <20 |" in " ".join(notes.replace("\\", "").split())
    text = notes + "".join(
        str(read(n.partition(".")[0]).fetchall()) for n in checksums if "_NOTES" not in n
    )
    secrets = ["abc", "Quixote", "Baltimore", "21205'", "2021, 3, 14", "lds"]
    assert [
        s for s in (*secrets, *centre.column("SELECT person_id FROM lds.person")) if str(s) in text
    ] == []
    assert out.stat().st_mode & 0o077 == 0


def test_csv_text_is_no_formula_and_nothing_is_overwritten(centre, tmp_path):
    export = prepare_export(centre.project, SetName.LDS)
    export_folder(centre.project, export, tmp_path, "csv")

    with (tmp_path / "concept.csv").open() as file:
        found = [(row["concept_name"], row["concept_code"]) for row in csv.DictReader(file)]
    assert found == [('\'=SUM(1), "weight"\\', "29463-7"), ("A concept", "-5")]
    with pytest.raises(InputError, match="exists already"):
        export_folder(centre.project, export, tmp_path, "csv")


def test_a_duckdb_file_has_the_whole_cdm_in_an_old_format(centre, tmp_path, reference_data):
    export_duckdb(
        centre.project, prepare_export(centre.project, SetName.LDS), tmp_path / "a.duckdb"
    )

    assert [path.name for path in tmp_path.iterdir()] == ["a.duckdb"]
    # The storage version that every DuckDB since 0.10 reads.
    assert int.from_bytes((tmp_path / "a.duckdb").read_bytes()[12:20], "little") == 64
    with duckdb.connect(tmp_path / "a.duckdb", read_only=True) as opened:
        columns = opened.sql("SELECT table_name, column_name FROM duckdb_columns()").fetchall()
        assert standard_columns(reference_data).keys() <= set(columns)
        assert opened.sql("SELECT cdm_version FROM cdm_source").fetchall() == [("5.4",)]
        assert opened.sql("SELECT count(*) FROM measurement").fetchall() == [(25,)]


def standard_columns(reference_data):
    path = reference_data / "omop" / "cdm-spec" / "OMOP_CDMv5.4_Field_Level.csv"
    with path.open(encoding="utf-8") as file:
        return {(r["cdmTableName"], r["cdmFieldName"].strip('"')): r for r in csv.DictReader(file)}


def test_postgres_gets_the_standard_definitions(centre, server, n3c, reference_data, monkeypatch):
    monkeypatch.setenv("N3C_EXPORT_PASSWORD", PASSWORD)
    url = server.url().replace(f":{PASSWORD}", "")
    command = ["release", "export", "safe_harbor", "--format", "postgres", "--url", url]
    n3c("-C", centre.project.home, *command)

    with psycopg.connect(server.url()) as opened:
        found = opened.execute(
            """SELECT relname, attname, format_type(atttypid, atttypmod), attnotnull
            FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
            WHERE relnamespace = 'safe_harbor_1'::regnamespace"""
        ).fetchall()
        names = opened.execute(
            """SELECT DISTINCT concept_name, value_as_number::float FROM safe_harbor_1.measurement
            JOIN safe_harbor_1.concept ON concept_id = measurement_concept_id"""
        ).fetchall()
    assert names == [('=SUM(1), "weight"\\', 70.5)]
    ours = {(table, column): rest for table, column, *rest in found}
    spelled = {
        "float": "numeric",
        "datetime": "timestamp without time zone",
        "varchar(max)": "text",
    }
    loosened = set()
    for place, row in standard_columns(reference_data).items():
        kind = spelled.get(row["cdmDatatype"].lower(), row["cdmDatatype"].lower())
        declared, is_required = ours[place]
        if declared == "bigint":
            assert "_id" in place[1]
            assert "concept" not in place[1]
        elif declared != kind.replace("varchar", "character varying") or is_required != (
            row["isRequired"] == "Yes"
        ):
            loosened.add(place[1])
    assert loosened == {"year_of_birth", "state", "valid_start_date", "valid_end_date"}


def test_a_postgres_export_is_whole_or_nothing(centre, server):
    project, schema = centre.project, 'odd "schema"; --'
    export = prepare_export(project, SetName.LDS)
    export_postgres(project, export, server.url(), schema)
    with pytest.raises(InputError, match="--replace"):
        export_postgres(project, export, server.url(), schema)

    def cut_off(_, session, *__):
        session.execute("SELECT pg_terminate_backend(pg_backend_pid())")

    with patch.object(postgres, "_index", cut_off), pytest.raises(UnavailableError):
        export_postgres(project, export, server.url(), schema, replace=True)
    with pytest.raises(UnavailableError, match="authentication") as raised:
        export_postgres(project, export, server.url().replace(PASSWORD, "mistyped"), schema)

    assert "mistyped" not in str(raised.value)
    with psycopg.connect(server.url()) as opened:
        count = 'SELECT count(*) FROM "odd ""schema""; --".person'
        assert opened.execute(count).fetchall() == [(2,)]


def test_a_server_that_may_be_remote_needs_tls(centre, server, tmp_path, monkeypatch):
    services = tmp_path / "services"
    services.write_text(f"[warehouse]\nhost=127.0.0.1\nport={server.port}\n")
    monkeypatch.setenv("PGSERVICEFILE", str(services))
    monkeypatch.setenv("PGSERVICE", "warehouse")
    export = prepare_export(centre.project, SetName.LDS)
    with pytest.raises(UnavailableError, match="SSL was required"):
        export_postgres(centre.project, export, "postgresql:///postgres", "cdm")


def test_a_damaged_or_withdrawn_release_is_not_exported(tmp_path):
    centre = Centre.create(tmp_path).submit({"person": [person(1)]})
    project = centre.project
    [file] = project.lake.current("lds").tables["person"].files
    project.lake.path(file).write_bytes(b"rot")
    with pytest.raises(N3cError, match="checksum"):
        prepare_export(project, SetName.LDS)

    withdraw_site(project, centre.site)
    with pytest.raises(InputError, match="withdrawn site"):
        prepare_export(project, SetName.SAFE_HARBOR, 1)
    assert prepare_export(project, SetName.SAFE_HARBOR, 1, "audit").release.number == 1

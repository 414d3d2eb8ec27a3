"""Identifiers planted in every text column of every source model come out nowhere."""

import csv
import io
import logging
import re
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import count

import pytest

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.releases.export import export_folder, prepare_export
from n3c_assets.clinical.releases.notes import notes_for_operators
from n3c_assets.clinical.releases.withdrawals import withdraw_persons
from n3c_assets.clinical.set_names import SetName
from n3c_assets.clinical.site_data import site_omop, site_released
from n3c_assets.clinical.sites import add_site
from n3c_assets.clinical.sources import source_model
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.core.project import Project
from n3c_assets.core.tables import ColumnType
from n3c_assets.orchestration.clinical.jobs import run_ingest
from n3c_assets.synthetic.clinical import write_submission
from n3c_assets_tests.clinical.extracts import write_zip
from n3c_assets_tests.clinical.privacy.centres import LENIENT_GATE

NAME, RECORD, PHONE, DAY = "Quixotic", "7391462805713", "410-555-0199", "1987-06-05"
CANARY = re.compile("|".join([NAME, RECORD, PHONE, DAY]).encode(), re.IGNORECASE)
USUAL = {
    ColumnType.INTEGER: "0",
    ColumnType.FLOAT: "1",
    ColumnType.DATE: "2021-06-15",
    ColumnType.DATETIME: "2021-06-15 10:00:00",
    ColumnType.BIRTH: "1970-01-01",
}
PRIVATE = re.compile(r"data/quarantine/|/site_\d+__(raw_zips|parsed|omop)\b")


def read_tables(path, model):
    names = {
        name: table.name for table in model.tables.values() for name in (table.name, *table.aliases)
    }
    with zipfile.ZipFile(path) as archive:
        files = {
            name.split("/")[-1][:-4].lower(): archive.read(name) for name in archive.namelist()
        }
    return {
        names[name]: [
            {column.lower(): value for column, value in row.items()}
            for row in csv.DictReader(io.StringIO(data.decode()), delimiter="|")
        ]
        for name, data in files.items()
        if name in names
    }


def made_up_row(model, table, tables):
    """A sound row for a table that the synthetic site does not send."""
    row = {name: USUAL.get(kind, "") for name, kind in table.columns.items()}
    row |= dict.fromkeys(table.needed_columns, "1") | {n: v for n, v in row.items() if v}
    for parent in table.parents:
        target = model.tables[parent.table or "measurement"]
        tables.setdefault(target.name, [made_up_row(model, target, tables)])
        row[parent.column] = tables[target.name][0][target.key[0]]
        if chooser := parent.chosen_by:
            row[chooser] = "Measurement" if table.columns[chooser] is ColumnType.TEXT else "21"
    return row


def planted(model, tables):
    """Copies of sound rows, each with a canary in one column, so that most of them get far."""
    numbers = count()
    for table in model.tables.values():
        if not tables.get(table.name):
            tables[table.name] = [made_up_row(model, table, tables)]
    for table in model.tables.values():
        sound = list(tables[table.name])
        own_keys = set(table.key) - {parent.column for parent in table.parents} or table.key
        for column, kind in {**table.columns, "not_in_the_model": ColumnType.TEXT}.items():
            texts = [NAME]
            if kind not in USUAL:
                texts += [RECORD, PHONE, DAY, f"{NAME}:{{}}", f"{{}} {NAME}"]
            for text in texts:
                number = next(numbers)
                row = sound[number % len(sound)] | dict.fromkeys(own_keys, f"{RECORD}{number}")
                tables[table.name].append(row | {column: text.format(row.get(column, ""))})
    declared = ("site_name", "contact_name", "contact_email", "cdm_name", "cdm_version")
    manifest = dict.fromkeys((*declared, "shift_date_yn", "max_num_shift_days"), NAME)
    return tables | {"manifest": [manifest | {"site_abbrev": "abc"}]}


@contextmanager
def webhook(received):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def contents(connection, path):
    """A file's bytes and, as Parquet is compressed, its values and statistics as text."""
    if path.suffix != ".parquet":
        return path.read_bytes()
    query = f"""SELECT string_agg(text, chr(10)) FROM (
        SELECT whole::VARCHAR AS text FROM '{path}' AS whole UNION ALL
        SELECT concat_ws(' ', stats_min_value, stats_max_value) FROM parquet_metadata('{path}'))"""
    return path.read_bytes() + (connection.execute(query).fetchone()[0] or "").encode()


@pytest.mark.parametrize("cdm", Cdm)
def test_no_canary_leaves_the_private_lake(cdm, tmp_path, capfd, caplog):
    caplog.set_level(logging.DEBUG)
    model, messages = source_model(cdm), []
    tables = planted(model, read_tables(write_submission("abc", cdm, 6, 1, tmp_path), model))
    with webhook(messages) as url:
        group = {"groups": {"all": {"severity": "warn", "webhooks": [url]}}}
        settings = {
            "gate": LENIENT_GATE,
            "releases": {"date_shifted": True},
            "notifications": group,
        }
        project = Project.create(tmp_path / "project", settings)
        site = add_site(project, "abc", cdm)
        load_vocabulary(project, tmp_path / "vocabulary")
        run_ingest(project, site, write_zip(tmp_path / "planted.zip", tables))

    lake, part = project.lake, site_released(project, site)
    assert all(part.sets[name]["measurement"].rows for name in SetName)
    assert messages
    export_folder(project, prepare_export(project, SetName.LDS), project.path("export"), "csv")
    [key] = model.tables[model.person_table].key
    release = withdraw_persons(project, site, [tables[model.person_table][-1][key]])
    assert release.sets["lds"]["person"].rows == part.tables["person"].rows - 1

    outputs = {"log": (caplog.text + "".join(capfd.readouterr())).encode()}
    outputs |= {"messages": b"".join(messages), "notes": notes_for_operators(release).encode()}
    with project.connect() as connection:
        for path in project.home.rglob("*"):
            if path.is_file() and not PRIVATE.search(str(path)):
                outputs[str(path)] = contents(connection, path)
        converted = site_omop(project, site).tables["measurement"].files[0]
        assert len(set(CANARY.findall(contents(connection, lake.path(converted))))) >= 3
    assert any("history/runs" in name for name in outputs)
    assert {
        name: found[:3] for name, data in outputs.items() if (found := CANARY.findall(data))
    } == {}

"""Status 0 is done, 1 is data that did not pass, and 2 is an unusable call with one message."""

import json
import socket
import subprocess
import sys
from subprocess import PIPE

import pytest

from n3c_assets.clinical.sites import add_site
from n3c_assets_tests.cli.calling import printed_by
from n3c_assets_tests.clinical.extracts import person, write_zip


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["init", "."], "already holds a project"),
        (["demo", ".", "--no-ui"], "not a demo"),
        (["-C", "nowhere", "status"], "There is no project"),
        (["site", "add", "ABC", "--cdm", "omop"], "abc"),
        (["site", "add", "xyz", "--cdm", "omop", "--id", "1024"], "1023"),
        (["ingest", "n3c.toml", "--site", "abd"], "abd"),
        (["sql", "SELEC 1"], "SELEC"),
        (["sql", "COPY (SELECT 1) TO 'out.csv'"], "read"),
    ],
)
def test_an_unusable_call_names_its_cause(n3c, project, arguments, cause):
    add_site(project, "abc", "omop")

    done = n3c(*arguments, cwd=project.home, status=2)

    assert cause in done.stderr
    assert not done.stdout


def test_ingest_tells_released_from_held_from_unusable(n3c, project, tmp_path):
    add_site(project, "abc", "omop")
    good = write_zip(tmp_path / "good.zip", {"person": [person(1), person(2)]})
    held = write_zip(
        tmp_path / "held.zip", {"person": [person(1)], "manifest": [{"site_abbrev": "other"}]}
    )
    (tmp_path / "cut.zip").write_bytes(good.read_bytes()[:-40])

    ingest = ("-C", project.home, "ingest", "--site", "abc")
    printed_by(*ingest, good)
    assert "names another site" in printed_by(*ingest, held, status=1)
    assert "cut.zip was not taken" in n3c(*ingest, tmp_path / "cut.zip", status=2).stderr

    query = "SELECT count(*) AS n, chr(233) AS text FROM lds.person"
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    found = n3c("-C", project.home, "sql", query, "--format", "json", env=ascii_locale)
    assert json.loads(found.stdout) == [{"n": 2, "text": "é"}]


def test_a_reader_that_leaves_early_is_no_verdict_on_the_data(project):
    command = [sys.executable, "-m", "n3c_assets", "sql", "FROM range(99999)", "--format", "csv"]
    with subprocess.Popen(command, cwd=project.home, stdout=PIPE, stderr=PIPE) as process:
        process.stdout.readline()
        process.stdout.close()

        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_json_keeps_columns_of_one_name(project):
    printed = printed_by("-C", project.home, "sql", "SELECT 1 a, 2 a, 3 a_1", "--format", "JSON")

    assert json.loads(printed) == [{"a": 1, "a_2": 2, "a_1": 3}]


def test_the_demo_tells_of_a_busy_port_before_it_works(n3c, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        done = n3c("demo", tmp_path / "demo", "--port", busy.getsockname()[1], status=2)

    assert "--port" in done.stderr
    assert not (tmp_path / "demo").exists()


def test_help_imports_nothing_heavy():
    program = "import sys, n3c_assets.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()

    assert not {"dagster", "duckdb", "pyarrow", "pydantic", "rich"} & set(loaded)

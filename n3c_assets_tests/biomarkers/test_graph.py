import json
import time

import dagster as dg
from typer.testing import CliRunner

from n3c_assets.biomarkers.measured import publish_measured
from n3c_assets.biomarkers.stores.base import Kind
from n3c_assets.cli.main import app
from n3c_assets.core.lake import Contents
from n3c_assets.core.project import Project
from n3c_assets.orchestration.biomarkers.definitions import build
from n3c_assets.orchestration.resources import with_project
from n3c_assets.synthetic.biomarkers import component, demo_records, record, write_json
from n3c_assets_tests.biomarkers.curating import marker, review, sql, submit
from n3c_assets_tests.cli.calling import printed_by
from n3c_assets_tests.servers.sftp import sftp_server


def definitions(project):
    return with_project(project.home, build(project))


def tick(project, name, cursor=None):
    graph = definitions(project)
    with dg.build_sensor_context(
        dg.DagsterInstance.ephemeral(), cursor, resources=graph.resources, definitions=graph
    ) as context:
        return graph.resolve_sensor_def(name).evaluate_tick(context)


def run(project, job, config=None):
    done = (
        definitions(project).resolve_job_def(job).execute_in_process(config, raise_on_error=False)
    )
    failed = {check.check_name for check in done.get_asset_check_evaluations() if not check.passed}
    return done.success, failed


def test_an_upload_over_sftp_reaches_the_index(tmp_path):
    with sftp_server(tmp_path / "sftp") as sftp:
        drop = sftp.drop_settings | {"poll_seconds": 0.01, "settle_seconds": 0}
        project = Project.create(tmp_path / "project", {"drop": drop})
        cursor = tick(project, "biomarker_uploads").cursor
        (sftp.root / "biomarkers/notes.docx").write_text("Not a biomarker file")
        (sftp.root / "biomarkers/cut.json").write_text('[{"biomarker_id"')
        time.sleep(0.01)
        write_json(sftp.root / "biomarkers/lab.json", demo_records())
        cursor = tick(project, "biomarker_uploads", cursor).cursor

        requests = tick(project, "biomarker_uploads", cursor).run_requests

        outcomes = [run(project, "ingest_biomarkers", each.run_config) for each in requests]
        assert outcomes == [(True, {"usable"})] * 2
        assert len(json.loads((sftp.root / "biomarkers/assigned/lab.json").read_text())) == 31
    printed_by("-C", project.home, "index", "build", "biomarkers", "--out", tmp_path)
    documents = (tmp_path / "n3c_biomarker.ndjson").read_text()
    assert documents.count('"biomarker_canonical_id"') == 27
    assert "CD4+" in documents
    assert "CD4-" not in documents
    assert "refused: It is not valid JSON" in printed_by("-C", project.home, "status")


def test_an_empty_project_is_quiet(project):
    assert run(project, "ingest_biomarkers") == (True, set())
    assert not tick(project, "biomarker_changes").run_requests


def test_the_graph_follows_commands(project):
    held = submit(project, marker("CD4+"), marker("CD4-"))[1]
    [first] = tick(project, "biomarker_changes").run_requests
    assert run(project, "publish_biomarkers") == (True, set())
    assert not tick(project, "biomarker_changes").run_requests

    review(project, "split", held)

    [second] = tick(project, "biomarker_changes").run_requests
    assert first.run_key != second.run_key


def test_a_changed_id_stops_the_run(on_mongodb, database, tmp_path):
    project = Project.create(tmp_path, on_mongodb)
    submit(project, marker())
    database[Kind.CANONICAL].update_one({}, {"$set": {"biomarker_canonical_id": "AA0009"}})

    assert run(project, "publish_biomarkers") == (False, {"ids_unchanged", "maps_agree"})
    assert project.lake.current("biomarker_tables") is None
    command = CliRunner().invoke(app, ["-C", str(project.home), "biomarkers", "publish"])
    assert (command.exit_code, "AA0001" in command.stdout) == (1, True)


def test_patients_and_sites_by_loinc_code(project, connection):
    def publish(name, **queries):
        tables = {t: project.lake.write_table(connection, name, q) for t, q in queries.items()}
        project.lake.publish(name, Contents(tables=tables))

    def measured_by(name, *codes):
        parts = [component(f"{name} {n}", "X:1") for n in range(len(codes))]
        for part, either in zip(parts, codes, strict=True):
            part["specimen"] = [{"loinc_code": code} for code in either.split()]
        return record(parts, "DOID:1")

    tests = {"a": ["1-1"], "b": ["2-2"], "rare": ["3-3"], "none": ["9-9"], "mapped": ["4-4"]}
    tests |= {"panel": ["1-1", "2-2"], "either": ["1-1 2-2"], "wider": ["1-1 3-3"], "no code": [""]}
    submit(project, *(measured_by(name, *codes) for name, codes in tests.items()))
    assert publish_measured(project) is None
    publish(
        "vocab",
        concept="""SELECT n AS concept_id, n || '-' || n AS concept_code, 'LOINC' AS vocabulary_id
            FROM range(1, 5) AS t (n) UNION ALL SELECT 1, '9-9', 'SNOMED'""",
        concept_relationship="""SELECT 4 AS concept_id_1, 2 AS concept_id_2,
            'Maps to' AS relationship_id, NULL::VARCHAR AS invalid_reason""",
    )
    publish(
        "safe_harbor",
        measurement="""SELECT person_id, person_id % sites AS data_partner_id,
                concept AS measurement_concept_id, source AS measurement_source_concept_id
            FROM (VALUES (1, 0, 0, 100, 3), (2, 0, 70, 150, 3), (0, 3, 200, 219, 1))
                AS t (concept, source, first, last, sites),
            range(first, last) AS persons (person_id), range(2)""",
    )

    publish_measured(project)

    rows = sql(project, "SELECT biomarker, patients, sites, masked FROM biomarkers.measured")
    assert {row[0].split()[0]: row[1:] for row in rows} == {
        "a": (100, 3, None),
        "b": (80, 3, None),
        "mapped": (80, 3, None),
        "panel": (30, 3, None),
        "either": (150, 3, None),
        "rare": (None, None, "<20"),
        "wider": (None, None, "withheld"),
        "none": (0, 0, None),
    }

import json
import shutil

import dagster as dg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from n3c_assets.core.errors import UnavailableError
from n3c_assets.core.project import Project
from n3c_assets.entrez.queries import stored
from n3c_assets.entrez.stages import check_restoring
from n3c_assets.orchestration.entrez import definitions, demo
from n3c_assets.orchestration.entrez.jobs import PIPELINE, run_query
from n3c_assets.orchestration.resources import with_project
from n3c_assets.orchestration.running import run_job
from n3c_assets.synthetic.entrez import write_run_table
from n3c_assets_tests.entrez.reading import read_csv, rows, sql
from n3c_assets_tests.servers.eutils import KEY, Reply


def graph(project):
    return with_project(project.home, definitions.build(project))


def launch(project, job, request, instance):
    instance.add_dynamic_partitions("entrez_queries", [request.partition_key])
    resolved = graph(project).resolve_job_def(job)
    return resolved.execute_in_process(
        request.run_config or None, instance, partition_key=request.partition_key
    )


def test_the_demo_runs_offline_through_to_an_index(tmp_path, eutils, n3c):
    project = Project.create(
        tmp_path, {"entrez": demo.SETTINGS["entrez"] | {"base_url": eutils.url}}
    )
    demo.run(project)
    assert not eutils.calls
    assert sql(project, "SELECT count(*) FROM entrez.records") == [(500,)]
    assert len(read_csv(tmp_path / "reports/entrez/ranking.csv")) == 16
    n3c("-C", tmp_path, "index", "build", "entrez", "--out", tmp_path / "index")
    documents = (tmp_path / "index/n3c_study.ndjson").read_text().splitlines()
    assert sorted(json.loads(line)["rank"] for line in documents) == list(range(1, 16))

    # The star's tables join into the record set again.
    star = "entrez.records__clean JOIN entrez.records__clean__by_study USING (study)"
    wanted = "SELECT record, study_title FROM {} ORDER BY record"
    assert sql(project, wanted.format(star)) == sql(project, wanted.format("entrez.records"))
    assert "by_study" in (tmp_path / "reports/entrez/merging/report.html").read_text()
    report = (tmp_path / "reports/entrez/cleaning/rna_seq/sra.html").read_text()
    assert "identical to platform" in report

    assert not list(check_restoring(project, "rna_seq"))
    path = project.lake.path(
        stored(project, "rna_seq", "cleaned").tables["rna_seq__sra__clean"].files[0]
    )
    table = pq.read_table(path)
    spoiled = pa.array(["0", *table["uid"].to_pylist()[1:]])
    pq.write_table(table.set_column(table.column_names.index("uid"), "uid", spoiled), path)
    [finding] = check_restoring(project, "rna_seq")
    assert "uid" in finding.message


def test_only_the_harvest_job_calls_ncbi(project, eutils):
    with dg.instance_for_test() as instance:
        instance.add_dynamic_partitions("entrez_queries", ["q"])
        everything = dg.Definitions(assets=PIPELINE.assets, jobs=[dg.define_asset_job("all")])
        assert run_job(project, everything, "all", partition_key="q", instance=instance).success
        assert not eutils.calls

        defs = graph(project)
        with dg.build_schedule_context(
            instance, resources=defs.resources, repository_def=defs.get_repository_def()
        ) as context:
            [request] = (
                defs.resolve_schedule_def("entrez_harvests").evaluate_tick(context).run_requests
            )
        checks = launch(project, "harvest_entrez", request, instance).get_asset_check_evaluations()
        assert [check.passed for check in checks] == [True] * 5
        eutils.calls.clear()
        run_job(project, everything, "all", partition_key="q", instance=instance)
    assert not eutils.calls
    assert sql(project, "SELECT sum(experiments) FROM entrez.ranking") == [(100,)]


def test_an_empty_project_and_a_leftover_partition_succeed(configured):
    project = configured(queries={})
    everything = dg.Definitions(assets=PIPELINE.assets, jobs=[dg.define_asset_job("all")])
    instance = dg.DagsterInstance.ephemeral()
    run = run_job(project, everything, "all", partition_key="removed", instance=instance)
    failed = [check.check_name for check in run.get_asset_check_evaluations() if not check.passed]
    assert (run.success, failed) == (True, ["complete"])
    assert sql(project, "SELECT count(*) FROM entrez.ranking, entrez.records") == [(0,)]


def test_a_dropped_file_starts_a_run(configured, monkeypatch):
    monkeypatch.setenv("N3C_DROP__SETTLE_SECONDS", "0")
    project = configured(drop_folder="entrez")
    project.path("drop/entrez").mkdir(parents=True)
    write_run_table(project.path("drop/entrez/runs.csv"), range(101, 105))
    defs, cursor = graph(project), None
    with dg.instance_for_test() as instance:
        for _ in range(2):
            with dg.build_sensor_context(
                instance_ref=instance.get_ref(),
                cursor=cursor,
                resources=defs.resources,
                definitions=defs,
            ) as context:
                tick = defs.resolve_sensor_def("entrez_files").evaluate_tick(context)
            cursor = tick.cursor
        assert tick.dynamic_partitions_requests[0].partition_keys == ["dropped", "q"]
        launch(project, "load_entrez_files", tick.run_requests[0], instance)
    shutil.rmtree(project.path("drop"))
    assert sql(project, "SELECT count(*) FROM entrez.dropped__table_runs") == [(4,)]


def test_the_harvest_command_keeps_the_key_out_of_everything(
    project, eutils, n3c, monkeypatch, tmp_path
):
    monkeypatch.setenv("N3C_NCBI_API_KEY", KEY)
    command = ("-C", project.home, "entrez", "harvest", "--db", "sra", "human[ORGN] & 'x'")
    eutils.fail("esummary", Reply(f"Cannot forward the request of {KEY}", 500), times=1000)
    with pytest.raises(UnavailableError, match=r"Cannot forward the request of \[key\]"):
        run_query(project, "q", online=True)
    eutils.fault = None
    done = n3c(*command, "--out", tmp_path / "out")
    assert "100 requested, 100 delivered, 0 missing" in done.stdout
    assert len(rows(tmp_path / "out")) == len(rows(tmp_path / "out", "uids")) == 100
    assert all(form["api_key"] == KEY for _, form in eutils.calls)
    files = [path for path in project.home.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in files)
    assert "PRJNA6" in n3c("-C", project.home, "entrez", "rank").stdout
    assert sql(project, "SELECT count(*) FROM entrez.records__clean") == [(100,)]


def test_the_commands_that_need_no_project(n3c, recorded, tmp_path):
    def run(*arguments, **options):
        return n3c("entrez", *arguments, cwd=tmp_path, **options).stdout

    runinfo = recorded / "sra/efetch_runinfo_SRP174132_no_header.csv"
    run("flatten", recorded / "sra/esummary_v1_SRP174132.xml", "--out", "flat")
    assert "key experiment_acc" in run("clean", "flat/main.parquet", "--out", "clean")
    run("restore", "clean", "--out", "back.parquet")
    assert rows(tmp_path, "back") == rows(tmp_path / "flat")
    assert "Inner join on experiment_acc=Experiment" in run(
        "merge", "clean", runinfo, "--out", "both"
    )
    assert "PRJNA511021" in run("rank", runinfo, "--term", "sapiens")

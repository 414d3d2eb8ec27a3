"""The commands, the asset graph, and faults."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest
from typer.testing import CliRunner

from n3c_assets.acedb.applying import apply_patches, import_dumps
from n3c_assets.acedb.output.catalogue import compare
from n3c_assets.acedb.output.checks import run_checks
from n3c_assets.acedb.pending import apply_pending, stage_pending
from n3c_assets.acedb.store.database import open_database
from n3c_assets.cli.main import app
from n3c_assets.core.errors import DidNotPassError, InputError
from n3c_assets.core.project import Project
from n3c_assets.orchestration.acedb import definitions, demo
from n3c_assets.orchestration.acedb.jobs import PIPELINE
from n3c_assets.orchestration.resources import ProjectResource, with_project
from n3c_assets.orchestration.running import run_job
from n3c_assets.search.building import refresh
from n3c_assets.search.catalogue import find_recipe
from n3c_assets.synthetic.acedb import write_models
from n3c_assets_tests.faults import at_write, full_disk, killed_at_write


def test_the_commands(ace, n3c, tmp_path):
    def run(*arguments, status=0):
        done = CliRunner().invoke(app, ["-C", *map(str, (ace.project.home, "ace", *arguments))])
        assert done.exit_code == status
        return done

    with pytest.raises(InputError, match="no ACeDB database"):
        ace.export()
    dump = ace.file('Gene "a\\/b" @2001\nVersion 1 @2001\nStrain s @2002\nNonsense\n')
    done = run("import", dump, "--models", ace.models)
    assert "0.ace line 4" in done.stderr
    assert "3 stored, 1 quarantined" in done.stdout
    assert (
        "+ Identity Version 2" in run("patch", ace.file("Gene a/b\nVersion 2"), "--dry-run").stdout
    )
    refused = n3c("-C", ace.project.home, "ace", "patch", ace.file("-D Gene x"), status=1)
    assert "Nothing was changed" in refused.stderr
    past = run("export", "--as-of", "2001-06-01T12:00:00").stdout
    assert ("Version" in past, "Strain" in past) == (True, False)
    assert run("excise").stdout == "Excised 0 temp IDs.\n"
    (tmp_path / "all.csv").write_text(
        '"Gene", "A\\/B"\nGene," ""a/b"""\n"Gene", "lost"\n"Worm", "w"\n'
    )
    done = run("qa", tmp_path / "all.csv", status=1)
    rows = done.stdout.splitlines()
    assert rows[0] == "ACeDB,datomic,Missing,Added,Identical"
    assert {"Gene,gene,1,0,1", "Strain,strain,0,1,0", "Worm,,1,0,0"} <= set(rows)
    assert "NOT BALANCED" not in done.stderr


def test_a_catalogue_as_people_save_it(ace, tmp_path):
    ace.load('Gene "é, \\"x"\n\nGene b\n\nGene c\n')

    def genes(text, encoding="utf-8"):
        (tmp_path / "catalogue").write_text(text, encoding=encoding)
        with open_database(ace.project) as database:
            rows = compare(database, tmp_path / "catalogue")
        return [row[2:] for row in rows if any(row[2:])]

    forms = [
        ('// objects\n"Gene", "é, \\"x"\n\n"GENE", "B"\n"Gene", "d"\n// 3 in all\n', "utf-8"),
        ('Objects;\n;\nName;Class\n"é, ""x";Gene\nb;Gene\nd;Gene\n', "windows-1252"),
        ('Gene\t"é, ""x"\r\nGene\tb \r\nGene\td\r\n', "utf-16"),
    ]
    assert [genes(*form) for form in forms] == [[(1, 1, 2)]] * 3
    assert genes('"Gene", "NULL"\n"Gene", "NA"\nGene,NULL\n' * 3) == [(2, 3, 0)]
    with pytest.raises(InputError, match="Line 2 lacks a class or a name"):
        genes("Gene,a\nGene,\nGene,b\n")


def checks_of(result):
    return {check.check_name: check.passed for check in result.get_asset_check_evaluations()}


def test_an_empty_project_is_quiet(project):
    result = run_job(project, PIPELINE, "import_ace", instance=dg.DagsterInstance.ephemeral())
    assert list(checks_of(result).values()) == [True] * 4


def test_dropped_files_run_through_the_checks_and_the_schedule_excises(tmp_path):
    models = str(write_models(tmp_path / "models.wrm"))
    settings = {"ace": {"models": models, "excise_after_import": False}}
    project = Project.create(tmp_path / "p", settings | {"drop": {"settle_seconds": 0}})
    for name, text in {"dumps/a.ace": "Gene g\nAllele v\nBad\n", "patches/notes.txt": ""}.items():
        (project.path(f"drop/ace/{name}").parent).mkdir(parents=True)
        project.path(f"drop/ace/{name}").write_text(text)
    graph, instance = definitions.build(project), dg.DagsterInstance.ephemeral()
    resources = {"project": ProjectResource(home=str(project.home))}
    bound, cursor = with_project(project.home, graph), None
    for _ in range(2):
        with dg.build_sensor_context(instance=instance, cursor=cursor, resources=resources) as tick:
            looked = bound.resolve_sensor_def("ace_files")(tick)
        cursor = looked.cursor
    [request] = looked.run_requests
    ops = {name: step["config"] for name, step in request.run_config["ops"].items()}
    assert checks_of(run_job(project, graph, "import_ace", ops=ops, instance=instance)) == {
        "row_balance": True,
        "class_counts": False,
        "dangling_references": False,
        "no_temp_ids": False,
    }
    with dg.build_schedule_context(resources=resources) as tick:
        assert isinstance(bound.resolve_schedule_def("ace_excisions")(tick), dg.RunRequest)
    run_job(project, graph, "excise_ace", instance=instance)
    assert run_checks(project).findings["no_temp_ids"] == []


def test_the_demo_reaches_the_gene_index(tmp_path):
    project = Project.create(tmp_path / "p", demo.SETTINGS)
    demo.run(project)
    assert not any(run_checks(project).findings.values())
    refresh(project, find_recipe(project, "acedb"), "", tmp_path / "out")
    lines = (tmp_path / "out" / "n3c_gene.ndjson").read_text().splitlines()
    genes = {gene["_gene_id"]: gene for gene in map(json.loads, lines)}
    assert genes["WBGene00000001"]["public_name"] == "demo-1"
    assert genes["WBGene00000002"]["synonyms"] == ["CLONE_2", "CLONE_3"]
    assert "WBGene00000003" not in genes


def test_the_checks_notice_lost_rows(ace):
    ace.load("Gene g\nStrain s\n")
    ace.load("Gene h\nVersion 1\n\nGene i\n")
    lake = ace.project.lake
    dataset = lake.current("ace")
    tables = dict(dataset.tables)
    for name in ("_facts", "_names"):
        kept = tables[name].files[name == "_facts" :][:1]
        tables[name] = tables[name].model_copy(update={"files": kept})
    lake.publish("ace", dataset.model_copy(update={"tables": tables}))
    checked = run_checks(ace.project)
    assert not checked.balances[-1].holds
    assert checked.findings["class_counts"][0].severity == "error"
    assert checked.findings["dangling_references"][-1].severity == "error"


@pytest.mark.parametrize(("only", "number"), [("data/ace/", 3), ("current/", 1), ("current/", 2)])
def test_a_full_disk_leaves_a_whole_version_and_the_rerun_succeeds(ace, only, number):
    ace.load("Gene g\nVersion 1\n")
    patch = ace.file("Gene __ALLOCATE__x\nAllele v\n\nGene g\nVersion 2\n")
    with at_write(number, full_disk, only), pytest.raises(OSError, match="No space"):
        ace.patch(patch)
    assert ace.sql("SELECT max(version), count(*) FROM ace.gene") in ([(1, 1)], [(2, 2)])
    ace.patch(patch)
    assert ace.sql("SELECT id FROM ace.gene ORDER BY 1") == [("WBGene00000001",), ("g",)]
    assert ace.project.lake.current("ace_genes").tables["gene"].rows == 2
    ace.assert_sound()


def test_a_dropped_file_waits_through_a_full_disk_and_a_refused_one_does_not(ace):
    ace.load("Gene g\n")
    for text in ("Gene g\nVersion 2\n", "-D Gene nobody\n"):
        stage_pending(ace.project, [ace.file(text)], is_patch=True)
    with at_write(1, full_disk, "data/ace/"), pytest.raises(OSError, match="No space"):
        apply_pending(ace.project)
    with pytest.raises(DidNotPassError):
        apply_pending(ace.project)
    assert apply_pending(ace.project) == []
    assert ace.sql("SELECT version FROM ace.gene") == [(2,)]


def test_a_killed_import_publishes_nothing(ace):
    dump = ace.file("Gene g\nVersion 1\n")
    assert killed_at_write(1, import_dumps, ace.project, [dump], ace.models)
    lake = ace.project.lake
    assert lake.current("ace") is None
    remains = {entry.key for entry in lake.store.entries("data/")}
    for key in remains:
        os.utime(lake.store.root / key, (0, 0))
    ace.load(dump)
    assert remains.isdisjoint(entry.key for entry in lake.store.entries("data/"))
    assert ace.objects() == {"Gene g": ["Identity Version 1"]}


def test_patches_at_once_mint_different_names_and_small_files_are_merged(ace, monkeypatch):
    monkeypatch.setattr("n3c_assets.acedb.store.database._MOST_SMALL_FILES", 2)
    monkeypatch.setattr("n3c_assets.acedb.publishing._KEPT_VERSIONS", 2)
    ace.load("Gene g\n")
    files = [ace.file(f"Gene __ALLOCATE__x\nVersion {n}\n") for n in (1, 2, 3, 3)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda file: apply_patches(ace.project, [file]), files))
    assert ace.sql("SELECT count(DISTINCT id), sum(version) FROM ace.gene") == [(4, 6)]
    assert len(ace.project.lake.current("ace").tables["_names"].files) <= 2
    assert ace.project.lake.versions("ace") == [3, 4]
    ace.assert_sound()

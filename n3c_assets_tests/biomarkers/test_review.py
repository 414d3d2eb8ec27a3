import json
import sys

import pytest

from n3c_assets.biomarkers import backlog
from n3c_assets.biomarkers.audit import audit
from n3c_assets.biomarkers.merged import publish_merged
from n3c_assets.biomarkers.registry import open_registry
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.synthetic.biomarkers import write_json
from n3c_assets_tests.biomarkers.curating import (
    ids,
    marker,
    published,
    review,
    sql,
    stored_record,
    submit,
)
from n3c_assets_tests.cli.calling import printed_by

PLUS, MINUS = "CD4+ cells", "CD4- cells"
FILE = (marker(PLUS), marker(MINUS, "DOID:2"))


def test_another_spelling_is_reserved_and_not_published(either):
    _, held, same_pair, later = submit(
        either, *FILE, marker(MINUS, source=2), marker(PLUS, "DOID:3")
    )

    assert ids([held, same_pair, later]) == [("AA0001-2", 0), ("AA0001-1", 1), ("AA0001-3", 0)]
    assert held["provisional"]
    assert same_pair["provisional"]
    assert published(either) == ["AA0001-1", "AA0001-3"]
    assert len(stored_record(either, "AA0001-1")["evidence_source"]) == 1


def test_accepting_publishes_the_id_and_the_spelling(either):
    assert review(either, "accepted", submit(either, *FILE)[1]) == ["AA0001-2"]

    assert "provisional" not in submit(either, *FILE)[1]
    assert "review" not in submit(either, marker(MINUS, "DOID:3"))[0]
    assert published(either) == ["AA0001-1", "AA0001-2", "AA0001-3"]
    assert backlog.waiting(either) == []


def test_rejecting_retires_the_id_for_good(either):
    review(either, "rejected", submit(either, *FILE)[1])

    for again in (submit(either, *FILE)[1], submit(either, FILE[1])[0]):
        assert (again["biomarker_id"], again["review"]["status"]) == (None, "rejected")
    assert ids(submit(either, marker(PLUS, "DOID:2"))) == [("AA0001-3", 0)]
    assert published(either) == ["AA0001-1", "AA0001-3"]
    assert backlog.waiting(either) == []


def test_splitting_gives_a_new_id_that_later_records_follow(either):
    assert review(either, "split", submit(either, *FILE)[1]) == ["AA0002-1"]

    assert submit(either, *FILE)[1]["biomarker_id"] == "AA0002-1"
    later = submit(either, FILE[1], marker(MINUS), marker("new"), marker(PLUS, "DOID:2"))
    assert ids(later) == [("AA0002-1", 2), ("AA0002-2", 0), ("AA0003-1", 0), ("AA0001-3", 0)]
    assert "AA0001-2" not in published(either)
    with open_registry(either) as store:
        assert audit(either, store) == []


def test_a_reserved_id_lasts_while_a_record_waits_on_it_or_has_it(project):
    _, first, second, third = submit(
        project, *FILE, marker(MINUS, "DOID:2", source=2), marker(MINUS, "DOID:3")
    )
    submit(project, marker(PLUS, "DOID:3"))

    review(project, "rejected", first, third)

    assert review(project, "accepted", second) == ["AA0001-2"]
    assert published(project) == ["AA0001-1", "AA0001-2", "AA0001-3"]


@pytest.mark.parametrize("decision", ["accepted", "split"])
def test_a_rejection_outlasts_a_decision_on_its_spelling(project, decision):
    _, rejected, other = submit(project, *FILE, marker(MINUS, "DOID:3"))
    review(project, "rejected", rejected)
    [given] = review(project, decision, other)

    assert submit(project, FILE[1])[0]["biomarker_id"] is None
    assert published(project) == ["AA0001-1", given]


def test_one_spelling_cannot_be_both_split_and_accepted(project):
    _, first, second = submit(project, *FILE, marker(MINUS, "DOID:3"))
    review(project, "split", first)

    with pytest.raises(InputError, match="split off as AA0002"):
        review(project, "accepted", second)
    with pytest.raises(InputError, match="was split by ann"):
        review(project, "rejected", first)
    assert review(project, "split", second) == ["AA0002-2"]


def test_records_that_differ_in_type_or_case(project):
    _, gene, cell, case = submit(
        project,
        marker("IL6"),
        marker("IL6", kind="gene"),
        marker("IL6", kind="cell", source=2),
        marker("Il-6"),
    )
    with pytest.raises(InputError, match="3 records wait as AA0001-1"):
        review(project, "accepted", "AA0001-1")
    with pytest.raises(InputError, match="Accept it or reject it"):
        review(project, "split", gene, case)

    assert review(project, "split", gene) == ["AA0002-1"]
    assert review(project, "accepted", cell) == ["AA0001-1"]
    assert review(project, "rejected", "aa0001-1") == [None]
    assert len(stored_record(project, "AA0001-1")["evidence_source"]) == 2
    later = submit(project, marker("IL6", "DOID:2", kind="gene"), marker("IL6", "DOID:2"))
    assert ids(later) == [("AA0002-2", 0), ("AA0001-2", 0)]


def test_the_backlog_check(tmp_path):
    limits = {"most_waiting": 1, "longest_wait_days": 0}
    project = Project.create(tmp_path, {"biomarkers": limits})
    assert backlog.backlog_findings(project) == []

    submit(project, *FILE, marker(MINUS))

    assert [finding.message for finding in backlog.backlog_findings(project)] == [
        "2 records to review, over the limit of 1.",
        "2 records not reviewed within 0 days.",
    ]


def test_many_decisions_leave_few_files(project, monkeypatch):
    monkeypatch.setattr("n3c_assets.biomarkers.mirror._MOST_SMALL_FILES", 3)
    _, *held = submit(project, FILE[0], *(marker(MINUS, f"D:{n}") for n in range(5)))

    for each in held:
        review(project, "accepted", each)
        publish_merged(project)

    assert project.lake.versions("biomarker_tables") == [4, 5]
    assert len(list(project.lake.store.entries("data/biomarker_tables/"))) == 2 * 4
    assert project.lake.versions("biomarkers/ids")[0] > 1
    assert len(project.lake.current("biomarkers/ids").stored_files()) <= 3
    assert sql(project, "SELECT count(*) FROM biomarkers.records") == [(6,)]


def test_the_commands(project, n3c, tmp_path, monkeypatch):
    # The commands leave an import hook behind.
    monkeypatch.setattr("sys.meta_path", sys.meta_path.copy())
    group = ("-C", project.home, "biomarkers")
    path = write_json(tmp_path / "a.json", FILE)
    printed_by(*group, "assign", path, "--out", tmp_path / "out")
    [waiting] = json.loads(printed_by(*group, "review", "--format", "json"))
    assert waiting["difference"] == "biomarker: 'CD4- cells' here, 'CD4+ cells' in the base"

    reason = ("--by", "ann", "--note", "other cells")
    split = printed_by(*group, "review", "split", waiting["review_id"], *reason)

    assert "split as AA0002-1" in split
    assert "other cells" in printed_by(*group, "review", "history")
    assert "never rewritten" in n3c(*group, "assign", path, "--out", tmp_path, status=2).stderr
    n3c(*group, "assign", write_json(tmp_path / "b.json", [{}]), status=1)

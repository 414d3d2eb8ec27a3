"""Numbered releases, withdrawals and pruning."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from n3c_assets.clinical.releases import withdrawals
from n3c_assets.clinical.releases.decisions import list_decisions
from n3c_assets.clinical.releases.pruning import plan_pruning, prune
from n3c_assets.clinical.releases.publishing import build_release, publish_release
from n3c_assets.clinical.releases.record import find_release
from n3c_assets.clinical.sites import add_site
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets_tests.clinical.extracts import measurement, person
from n3c_assets_tests.clinical.privacy.centres import Centre
from n3c_assets_tests.faults import at_write, full_disk, killed_at_write

BIRTHS = "SELECT year_of_birth - 1950 FROM lds.person ORDER BY 1"
HELD = {"manifest": [{"site_abbrev": "elsewhere"}]}


def extract(*ids):
    return {
        "person": [person(f"P{n}", year_of_birth=1950 + n, location_id=n) for n in ids],
        "location": [{"location_id": n, "zip": f"2120{n}"} for n in ids],
        "measurement": [measurement(n, f"P{n}") for n in ids],
        "n3c_control_map": [
            {"case_person_id": f"P{ids[0]}", "buddy_num": 1, "control_person_id": f"P{n}"}
            for n in ids[1:]
        ],
    }


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Release 1 has person 1 of abc, release 2 adds its 2 and 3, and release 3 another site's 9."""
    centre = Centre.create(tmp_path_factory.mktemp("history"))
    add_site(centre.project, "other", "omop")
    return centre.submit(extract(1)).submit(extract(1, 2, 3)).submit(extract(9), site="other")


def copy_of(history, folder):
    return Centre(Project.open(shutil.copytree(history.project.home, folder / "copy")), count(10))


@pytest.fixture
def centre(history, tmp_path):
    return copy_of(history, tmp_path)


def test_earlier_releases_stay_as_they_were(history):
    assert [history.column(BIRTHS, release=n) for n in (1, 2, 3)] == [[1], [1, 2, 3], [1, 2, 3, 9]]
    assert build_release(history.project).number == 3
    with pytest.raises(InputError, match="Release 4 does not exist"):
        history.rows(BIRTHS, 4)
    with pytest.raises(InputError, match="date_shifted = true"):
        history.rows("FROM date_shifted.person")


def test_a_release_records_what_it_is_made_of(history, n3c):
    home = history.project.home
    notes = " ".join(n3c("-C", home, "release", "show", 2).stdout.split())
    record = json.loads(n3c("-C", home, "release", "show", 2, "--json").stdout)

    assert "abc has a new submission" in notes
    assert "| person | 3 | +2 |" in notes
    assert "| Sensitive concepts | none |" in notes
    assert [(site["id"], site["submission"]) for site in record["meta"]["sites"]] == [(77, 2)]
    assert len(record["tables"]["safe_harbor.person"]["files"][0]["sha256"]) == 64


def test_a_withdrawn_site_leaves_and_comes_back(centre):
    project = centre.project
    keys = centre.rows("SELECT person_id FROM safe_harbor.person ORDER BY 1")
    withdrawals.withdraw_site(project, centre.site, "agreement ended")

    assert centre.column(BIRTHS) == [9]
    with pytest.raises(InputError, match="holds the withdrawn site abc"):
        centre.rows(BIRTHS, 3)
    with pytest.raises(InputError, match="is withdrawn"):
        centre.submit(extract(1))
    assert centre.column(BIRTHS, release=1, override="audit 12") == [1]
    assert [(d.what, d.reason) for d in list_decisions(project)] == [
        ("Withdrew abc", "agreement ended"),
        ("Override: query of release 1", "audit 12"),
    ]

    assert withdrawals.restore_site(project, centre.site).number == 5
    assert centre.rows("SELECT person_id FROM safe_harbor.person ORDER BY 1") == keys
    assert centre.column(BIRTHS, release=1) == [1]


def test_a_purge_and_a_pruning_leave_none_of_a_sites_rows(centre):
    project, bad = centre.project, extract(1, 2, 3)
    centre.submit(bad | {"measurement": [measurement(1, "nobody")]})
    withdrawals.purge_site(project, centre.site)

    def folders():
        return {
            e.key.rpartition("/")[0]
            for e in project.lake.store.entries("data/")
            if "77" in e.key.rpartition("/")[0]
        }

    assert centre.rows("FROM quarantine.rows") == []
    assert not {f for f in folders() if f.endswith(("zips", "parsed", "omop", "/site_77"))}
    prune(project, plan_pruning(project, keep=1))
    assert all(folder.endswith(("keys", "verdicts")) for folder in folders())

    withdrawals.restore_site(project, centre.site)
    assert centre.column(BIRTHS) == [9]
    assert centre.submit(extract(1)).column(BIRTHS) == [1, 9]


def test_a_withdrawn_person_stays_out_even_if_sent_again(centre):
    centre.submit(extract(1, 2, 3) | HELD, outcome="held")
    withdrawals.withdraw_persons(centre.project, centre.site, [" P2 "])
    withdrawals.withdraw_persons(centre.project, centre.site, ["P4"], unsent=True)

    assert centre.column(BIRTHS) == [1, 3, 9]
    assert centre.submit(extract(1, 2, 3, 4)).column(BIRTHS) == [1, 3, 9]
    for name in ("lds", "safe_harbor"):
        counts = [f"(SELECT count(*) FROM {name}.{t})" for t in ("measurement", "control_map")]
        assert centre.rows(f"SELECT {', '.join(counts)}") == [(3, 1)]
    assert centre.column("SELECT zip FROM lds.location ORDER BY 1") == ["21201", "21203", "21209"]
    assert centre.suppressed("lds")["measurement", "", "consent withdrawn"] == 2
    assert centre.column(BIRTHS, release=1) == [1]
    with pytest.raises(InputError, match="consent is withdrawn"):
        centre.rows("FROM safe_harbor.person", 2)


def test_a_mistyped_id_withdraws_nobody_and_a_released_key_will_do(centre):
    with pytest.raises(InputError, match="in place 2") as raised:
        withdrawals.withdraw_persons(centre.project, centre.site, ["P1", "P'77"])
    assert "P'77" not in str(raised.value)

    [key] = centre.column("SELECT person_id FROM lds.person WHERE year_of_birth = 1953")
    withdrawals.withdraw_persons(centre.project, centre.site, [str(key)])
    assert centre.column(BIRTHS) == [1, 2, 9]


def test_a_withdrawal_through_the_command_line_rebuilds_the_index(centre, n3c):
    home = centre.project.home
    n3c("-C", home, "index", "build", "omop")
    n3c("-C", home, "person", "withdraw", "P2", "--site", "abc", "--reason", "letter")

    assert centre.rows("SELECT count(*) FROM search.n3c_person") == [(3,)]
    assert "--override" in n3c("-C", home, "sql", "SELECT 1", "--release", 3, status=2).stderr
    listed = n3c("-C", home, "release", "list").stdout.strip().splitlines()[2:]
    assert ["holds withdrawn data" in line for line in listed] == [False, True, True, False]
    assert "--yes" in n3c("-C", home, "site", "purge", "abc", status=2, input="").stderr


@pytest.mark.parametrize("number", [3, 5])
def test_a_killed_withdrawal_never_shows_the_person_again(centre, number):
    project, site = centre.project, centre.site
    assert killed_at_write(number, withdrawals.withdraw_persons, project, site, ["P2"])

    assert 2 not in centre.column(BIRTHS, release=publish_release(project).number)
    build_release(project)
    assert centre.column(BIRTHS) == [1, 3, 9]


def test_on_a_full_disk_a_withdrawal_takes_the_site_out_until_it_is_rebuilt(centre):
    with at_write(2, full_disk, only="data/"), pytest.raises(OSError, match="No space"):
        withdrawals.withdraw_persons(centre.project, centre.site, ["P2"])

    assert centre.column(BIRTHS) == [9]
    build_release(centre.project)
    assert centre.column(BIRTHS) == [1, 3, 9]


def test_pruning_shows_first_and_keeps_what_is_pinned(centre, n3c, monkeypatch):
    project = centre.project
    monkeypatch.setenv("N3C_RELEASES__PINNED", "[2]")
    young, old = (project.lake.put_bytes("site_77__work", b"left", ".bin") for _ in range(2))
    os.utime(project.lake.path(old), (0, 0))
    first = project.lake.path(find_release(project, 1).sets["lds"]["person"].files[0])

    shown = n3c("-C", project.home, "release", "prune", "--keep", 1, input="").stdout
    assert "would remove 1 release (1)" in shown
    assert first.exists()
    n3c("-C", project.home, "release", "prune", "--keep", 1, "--yes")

    assert [p.exists() for p in (first, *map(project.lake.path, (old, young)))] == [
        False,
        False,
        True,
    ]
    assert centre.column(BIRTHS, release=2) == [1, 2, 3]
    with pytest.raises(InputError, match="Release 1 was pruned"):
        centre.rows(BIRTHS, 1)


def test_a_held_site_can_still_be_rebuilt_after_pruning(centre):
    centre.submit(extract(1, 2, 3) | HELD, outcome="held")
    prune(centre.project, plan_pruning(centre.project, keep=1))

    withdrawals.withdraw_persons(centre.project, centre.site, ["P2"])
    assert centre.column(BIRTHS) == [1, 3, 9]


def test_pruning_beside_running_ingests_loses_nothing(centre):
    project, done = centre.project, threading.Event()

    def keep_pruning():
        removed = 0
        while not done.wait(0.05):
            removed += len(prune(project, plan_pruning(project, keep=1)).garbage.files)
        return removed

    with ThreadPoolExecutor(1) as threads:
        pruner = threads.submit(keep_pruning)
        try:
            centre.submit(extract(1, 2, 3, 4)).submit(extract(1, 2, 3, 4, 5))
        finally:
            done.set()

    assert pruner.result() > 0
    assert centre.column(BIRTHS) == [1, 2, 3, 4, 5, 9]
    current = project.lake.currents(project.lake.names()).values()
    assert all(project.lake.path(f).exists() for one in current for f in one.stored_files())

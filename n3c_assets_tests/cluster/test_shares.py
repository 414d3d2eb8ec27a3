"""A conversion that is split by person gives what a whole one does.

The other source models are compared in test_releases.py.
"""

import shutil

import pytest

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.keys.hashing import SITE_KEY_SECRET, key_maker
from n3c_assets.clinical.sites import add_site
from n3c_assets.clinical.stages import convert_site, parse_site, receive
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.core.project import Project
from n3c_assets.synthetic.clinical import write_submission
from n3c_assets_tests.clinical.extracts import measurement, person, visit, write_zip
from n3c_assets_tests.cluster.comparing import contents


def convert_both_ways(project, site, archive, shares):
    receive(project, site, archive)
    largest = max(t.rows_read for t in parse_site(project, site).notes.parsed.tables.values())
    home = shutil.copytree(project.home, project.home.with_name("split"))
    divided = Project(home, {"compute": {"task_rows": -(-largest // shares)}})
    whole, split = (convert_site(one, site) for one in (project, divided))

    assert len(split.tables["person"].files) == shares
    assert contents(divided, [site.dataset("omop")]) == contents(project, [site.dataset("omop")])
    assert (split.notes.findings, split.notes.balances) == (
        whole.notes.findings,
        whole.notes.balances,
    )
    assert not list(divided.lake.store.entries(f"data/{site.dataset('work')}/"))
    return split


@pytest.mark.parametrize("cdm", [Cdm.TRINETX, Cdm.PEDSNET])
def test_each_model_gives_the_same_rows_findings_and_balances(project, tmp_path, cdm):
    archive = write_submission("abc", cdm, 60, 1, tmp_path, lost_persons=0.05)
    load_vocabulary(project, tmp_path / "vocabulary")
    site = add_site(project, "abc", cdm)
    key_maker(project, SITE_KEY_SECRET, site.id)
    convert_both_ways(project, site, archive, 2)


def test_colliding_keys_and_links_between_shares_end_the_same(project, tmp_path):
    site, people = add_site(project, "abc", "omop"), range(1, 41)
    project.store_secret(SITE_KEY_SECRET, "a-secret-for-tests-0")
    key_maker(project, SITE_KEY_SECRET, site.id, hash_bits=9)
    files = {
        "person": [person(n, provider_id=1) for n in people],
        "provider": [{"provider_id": 1}],
        "visit_occurrence": [visit(n, n) for n in people],
        # Half of them name another person's visit.
        "measurement": [measurement(n, n, visit_occurrence_id=n + n % 2) for n in people],
        "control_map": [
            {"case_person_id": n, "buddy_num": 1, "control_person_id": 41 - n} for n in people
        ],
    }
    split = convert_both_ways(project, site, write_zip(tmp_path / "abc.zip", files), 3)

    [cleared] = [finding for finding in split.notes.findings if finding.rule == "cleared_links"]
    assert cleared.message.startswith("visit_occurrence_id was cleared in 20 rows")
    assert cleared.lines == tuple(range(2, 22, 2))
    assert project.lake.current(site.dataset("keys")).tables["moved"].rows

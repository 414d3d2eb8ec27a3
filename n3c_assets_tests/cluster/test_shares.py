"""A conversion that is split by person gives what a whole one does.

The other source models are compared in test_releases.py.
"""

import shutil

import pytest

from n3c_assets.clinical.catalogue import LINK_TARGETS
from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.keys.hashing import SITE_KEY_SECRET, key_maker
from n3c_assets.clinical.sites import add_site
from n3c_assets.clinical.stages import convert_site, parse_site, receive
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.core.project import Project
from n3c_assets.synthetic.clinical import write_submission
from n3c_assets_tests.clinical.extracts import measurement, person, visit, write_zip
from n3c_assets_tests.clinical.privacy.centres import THIS_YEAR, Centre
from n3c_assets_tests.cluster.comparing import contents


def convert_both_ways(project, site, archive, shares):
    receive(project, site, archive)
    rows = sum(t.rows_read for t in parse_site(project, site).notes.parsed.tables.values())
    home = shutil.copytree(project.home, project.home.with_name("split"))
    divided = Project(home, {"compute": {"task_rows": -(-rows // shares)}})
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
    convert_both_ways(project, site, archive, 3)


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


def test_releases_keep_links_within_a_share_and_between_shares(tmp_path):
    people, today = range(1, 31), f"{THIS_YEAR}-01-01"
    a_visit = {"meas_event_field_concept_id": LINK_TARGETS["visit_occurrence"]["field_concept_id"]}
    centre = Centre.create(tmp_path, compute={"task_rows": 30}).submit(
        {
            "person": [person(n, year_of_birth=1960 + n) for n in people],
            # Safe Harbor leaves out every third visit, as its year is not complete.
            "visit_occurrence": [
                visit(n, n) | ({} if n % 3 else {"visit_start_date": today}) for n in people
            ],
            "measurement": [
                measurement(n, n, visit_occurrence_id=n, measurement_event_id=n, **a_visit)
                for n in people
            ],
            "control_map": [
                {"case_person_id": n, "buddy_num": 1, "control_person_id": 31 - n} for n in people
            ],
        }
    )
    links = centre.rows(
        """SELECT own.year_of_birth - 1960, visit.person_id = own.person_id,
            measurement_event_id = visit_occurrence_id, control.year_of_birth - 1960
        FROM safe_harbor.measurement JOIN safe_harbor.person AS own USING (person_id)
        LEFT JOIN safe_harbor.visit_occurrence AS visit USING (visit_occurrence_id)
        JOIN safe_harbor.control_map ON case_person_id = own.person_id
        JOIN safe_harbor.person AS control ON control.person_id = control_person_id
        ORDER BY 1"""
    )

    assert len(centre.project.lake.current("safe_harbor").tables["measurement"].files) == 3
    assert links == [(n, n % 3 > 0 or None, n % 3 > 0 or None, 31 - n) for n in people]
    cleared = ("measurement", "visit_occurrence_id", "link to a row that is left out")
    assert centre.suppressed("safe_harbor")[cleared] == 10

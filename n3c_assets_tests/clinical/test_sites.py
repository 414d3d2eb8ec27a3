from concurrent.futures import ThreadPoolExecutor

import pytest

from n3c_assets.clinical.sites import add_site, find_site, list_sites
from n3c_assets.core.errors import InputError


def test_sites_registered_at_once_get_their_own_ids(project):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda n: add_site(project, f"s{n}", "omop"), range(8)))
    assert sorted(site.id for site in list_sites(project)) == list(range(1, 9))


@pytest.mark.parametrize(
    ("abbreviation", "options", "cause"),
    [
        ("ABC", {}, "registered already"),
        ("../up", {}, "cannot abbreviate"),
        ("new", {"partner_id": 77}, "never reused"),
        ("new", {"partner_id": 1024}, "between 0 and 1023"),
        ("new", {"folder": "abc/"}, "has that folder"),
    ],
)
def test_wrong_registrations(project, site, abbreviation, options, cause):
    with pytest.raises(InputError, match=cause):
        add_site(project, abbreviation, "omop", **options)
    assert list_sites(project) == [site]


def test_a_site_is_found_in_any_case_or_the_nearest_is_named(project, site):
    assert find_site(project, "ABC") == site
    with pytest.raises(InputError, match="did you mean abc"):
        find_site(project, "abcd")

"""The check of each set fails on files that break the policy, and then nothing is published."""

from datetime import date, timedelta

import dagster as dg
import pytest

from n3c_assets.clinical.privacy import places
from n3c_assets.clinical.releases.parts import PolicyError, verify_site
from n3c_assets.clinical.releases.record import find_release
from n3c_assets.clinical.set_names import SetName
from n3c_assets.orchestration.clinical.jobs import run_ingest
from n3c_assets.orchestration.running import project_instance
from n3c_assets_tests.clinical.extracts import measurement, person
from n3c_assets_tests.clinical.privacy.centres import THIS_YEAR, Centre

DAYS = [date(2020, 1, 1) + timedelta(n) for n in range(800)]
TABLES = {
    "person": [person(1, location_id=1), person(2)],
    "location": [{"location_id": 1, "zip": "21205", "state": "MD"}],
    "measurement": [measurement(n, 1, measurement_date=day) for n, day in enumerate(DAYS)],
}


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    centre = Centre.create(tmp_path_factory.mktemp("verified"), releases={"date_shifted": True})
    return centre.submit(TABLES)


def changed(column, value):
    return f"SELECT * REPLACE ({value} AS {column}) FROM {{rows}}"


@pytest.mark.parametrize(
    ("table", "query", "breach"),
    [
        ("lds.person", changed("person_source_value", "'1'"), "is not empty"),
        ("lds.person", "SELECT *, 1 AS _line FROM {rows}", "its columns"),
        ("lds.measurement", changed("unit_source_value", "'Quixote'"), "allow-list"),
        ("lds.measurement", changed("measurement_time", "'2021'"), "no time of day"),
        ("lds.location", changed("zip", "'03601'"), "small area"),
        ("lds.location", changed("zip", "'21205-1234'"), "no ZIP code"),
        ("safe_harbor.person", changed("month_of_birth", "5::BIGINT"), "is not empty"),
        ("safe_harbor.person", changed("year_of_birth", "1920::BIGINT"), "age over 89"),
        ("safe_harbor.person", "FROM {rows} ORDER BY person_id DESC", "not in the order"),
        ("safe_harbor.person", changed("person_id", "(SELECT min(person_id) FROM {lds})"), "joins"),
        ("safe_harbor.location", changed("zip", "'21205'"), "three digits"),
        ("safe_harbor.measurement", changed("measurement_date", "DATE '2020-01-02'"), "more than"),
        (
            "safe_harbor.measurement",
            changed("measurement_date", f"DATE '{THIS_YEAR}-01-01'"),
            "outside",
        ),
        ("safe_harbor.measurement", changed("range_high", "20210314::DOUBLE"), "may hide"),
        ("safe_harbor.measurement", changed("person_id", "5::BIGINT"), "no released person"),
        ("date_shifted.measurement", changed("measurement_date", "DATE '2020-02-01'"), "outside"),
        ("date_shifted.location", changed("city", "'Baltimore'"), "is not empty"),
    ],
)
def test_a_breach_is_found_in_the_files(centre, table, query, breach):
    lake, name = centre.project.lake, centre.site.dataset("released")
    sound, set_name = lake.current(name), SetName(table.partition(".")[0])
    scans = {"rows": lake.scan(sound.tables[table]), "lds": lake.scan(sound.tables["lds.person"])}
    with centre.project.connect() as connection:
        broken = lake.write_table(connection, name, query.format(**scans), ordered=True)
    lake.publish(name, sound.model_copy(update={"tables": sound.tables | {table: broken}}))

    found = verify_site(centre.project, centre.site, set_name)
    lake.publish(name, sound)

    assert any(breach in finding.message for finding in found), found


def test_sound_files_pass(centre):
    assert [verify_site(centre.project, centre.site, name) for name in SetName] == [[], [], []]


def test_a_faulty_build_fails_its_blocking_check_and_is_not_published(centre, monkeypatch):
    monkeypatch.setattr(places, "three_digit_zip_rules", list)
    with pytest.raises(PolicyError, match="zip is not three digits"):
        run_ingest(centre.project, centre.site, centre.zip(TABLES))

    assert find_release(centre.project).number == 1
    assert centre.column("SELECT zip FROM safe_harbor.location") == ["212"]
    with project_instance(centre.project) as instance:
        [run] = instance.get_runs()
        events = instance.all_logs(run.run_id, dg.DagsterEventType.ASSET_CHECK_EVALUATION)
    checks = [event.dagster_event.event_specific_data for event in events]
    passed = {c.asset_key.path[-1]: c.passed for c in checks if c.check_name == "privacy_policy"}
    assert passed == {"lds": True, "safe_harbor": False, "date_shifted": False}

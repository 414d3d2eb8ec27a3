"""What the Safe Harbor set keeps of one site's extract."""

from datetime import date

import pytest

from n3c_assets.clinical.keys.hashing import key_maker
from n3c_assets.clinical.privacy.numbers import unlike_a_concept
from n3c_assets.clinical.releases.publishing import build_release
from n3c_assets_tests.clinical.extracts import measurement, person, visit
from n3c_assets_tests.clinical.privacy.centres import THIS_YEAR, Centre, concept

OLD = THIS_YEAR - 95
AGE, PHONE, ONSET, DAYS, YEARS = 3022304, 3030000, 3040000, 8512, 9448
# By operator_concept_id: what a measurement is sent with, and the number that the set shows.
NUMBERS = [
    ({"value_as_number": 70.5}, 70.5),
    ({"value_as_number": 251_300}, 251_300),
    ({"value_as_number": 250_000, "unit_concept_id": 0}, 250_000),
    ({"value_as_number": 20_210_314}, None),
    ({"value_as_number": 3_142_021}, None),
    ({"value_as_number": 25_122_020}, None),
    ({"value_as_number": 202103141030}, None),
    ({"value_as_number": 1_615_680_123}, None),
    ({"value_as_number": 210_314}, None),
    ({"value_as_number": 44_269}, None),
    ({"value_as_number": 2021.0314, "unit_concept_id": 0}, None),
    ({"value_as_number": 21_205, "unit_concept_id": 0}, None),
    ({"value_as_number": 4_105_551_234, "unit_concept_id": ""}, None),
    ({"value_as_number": 21_205, "unit_concept_id": 2_000_000_001}, None),
    ({"value_as_number": 8_675_309}, 8_680_000),
    ({"value_as_number": 12, "unit_concept_id": DAYS}, None),
    ({"value_as_number": 93, "unit_concept_id": YEARS}, None),
    ({"value_as_number": 41, "measurement_concept_id": AGE}, 41),
    ({"value_as_number": 93, "measurement_concept_id": AGE}, None),
    ({"value_as_number": 555, "measurement_concept_id": PHONE}, None),
    ({"value_as_number": 314, "measurement_concept_id": ONSET}, None),
    ({"value_as_number": 2021 - OLD, "unit_concept_id": 0, "person_id": 2}, None),
    ({"value_as_number": OLD, "unit_concept_id": 0, "person_id": 2}, None),
    ({"value_as_number": 60, "measurement_concept_id": AGE, "person_id": 2}, None),
]
CONCEPTS = [
    concept(AGE, "30525-0", "Age"),
    concept(PHONE, "42077-8", "Patient phone number"),
    concept(ONSET, "65222-2", "Date and time of symptom onset"),
]


def on(day):
    return {"visit_start_date": day, "visit_end_date": day}


def extract():
    times = {"measurement_datetime": "2021-03-14 10:30:00", "measurement_time": "10:30"}
    places = [
        ("Baltimore", "MD", "21205"),
        ("Baltimore", "MD", "21218"),
        ("Acworth", "NH", "03601"),
    ]
    return {
        "person": [
            person(1, location_id=1, gender_source_value="F"),
            person(2, location_id=2, year_of_birth=OLD),
            person(3, location_id=3, year_of_birth=THIS_YEAR - 89),
            person(4, year_of_birth=THIS_YEAR - 90),
            person(5, year_of_birth=THIS_YEAR, month_of_birth=1),
            person(6, year_of_birth=1966),
        ],
        "location": [
            {"location_id": n, "city": city, "state": state, "zip": code}
            for n, (city, state, code) in enumerate(places, 1)
        ],
        "visit_occurrence": [
            *(
                visit(n, 1, **on(f"2021-03-{n:02}"), preceding_visit_occurrence_id=n - 1 or "")
                for n in range(1, 29)
            ),
            visit(
                30,
                1,
                visit_start_date=f"{THIS_YEAR - 1}-12-30",
                visit_end_date=f"{THIS_YEAR}-01-01",
            ),
            visit(31, 1, **on(f"{THIS_YEAR}-01-01")),
            visit(32, 2, **on(f"{OLD}-05-05")),
            visit(33, 6, **on(f"{THIS_YEAR}-01-01")),
        ],
        "measurement": [
            measurement(n, 1, operator_concept_id=n, visit_occurrence_id=31, **times) | sent
            for n, (sent, _) in enumerate(NUMBERS)
        ]
        + [measurement(99, 1, operator_concept_id=99, value_as_concept_id=20210314)],
        "drug_exposure": [
            {"drug_exposure_id": 1, "person_id": 1, "drug_concept_id": 1, "days_supply": 30}
            | {"drug_exposure_start_date": "2021-12-20", "drug_exposure_end_date": "2022-01-18"}
            | {"drug_type_concept_id": 32817}
        ],
        "n3c_control_map": [
            {"case_person_id": 1, "buddy_num": 1, "control_person_id": n} for n in (2, 6)
        ],
    }


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    folder = tmp_path_factory.mktemp("safe_harbor")
    return Centre.create(folder, concepts={"concept": CONCEPTS}).submit(extract())


def test_dates_are_years_and_nothing_orders_them(centre):
    visits = centre.rows(
        """SELECT DISTINCT visit_start_date, visit_end_date, preceding_visit_occurrence_id
        FROM safe_harbor.visit_occurrence ORDER BY 1"""
    )
    earliest = date(THIS_YEAR - 90, 1, 1)
    assert visits == [
        (earliest, earliest, None),
        (date(2021, 1, 1), date(2021, 1, 1), None),
        (date(THIS_YEAR - 1, 1, 1), None, None),
    ]
    times = "SELECT DISTINCT measurement_datetime, measurement_time FROM safe_harbor.measurement"
    assert centre.rows(times) == [(None, None)]
    assert centre.column("SELECT days_supply FROM safe_harbor.drug_exposure") == [None]


def test_rows_come_in_the_order_of_their_new_keys(centre):
    rows = centre.rows(
        "SELECT (person_id, measurement_id), operator_concept_id FROM safe_harbor.measurement"
    )
    assert rows == sorted(rows)
    assert [sent for _, sent in rows] != sorted(sent for _, sent in rows)


def test_ages_over_89_are_pooled_and_persons_of_this_year_wait(centre):
    persons = centre.rows(
        """SELECT year_of_birth, month_of_birth, is_age_90_or_older, gender_source_value
        FROM safe_harbor.person ORDER BY 1"""
    )
    pooled = (None, None, True, None)
    assert persons == [
        (THIS_YEAR - 89, None, False, None),
        (1980, None, False, None),
        pooled,
        pooled,
    ]
    assert centre.rows("SELECT count(*) FROM safe_harbor.control_map") == [(1,)]
    assert centre.suppressed("safe_harbor")["person", "", "year not yet complete"] == 2


def test_homes_in_one_area_share_a_row(centre):
    homes = centre.rows(
        """SELECT city, state, zip, count(*) FROM safe_harbor.person
        JOIN safe_harbor.location USING (location_id) GROUP BY location_id, city, state, zip
        ORDER BY state"""
    )
    assert homes == [(None, "MD", "212", 2), (None, "NH", "000", 1)]


def test_numbers_hide_no_date_age_or_identifier(centre):
    query = """SELECT value_as_number FROM {}.measurement WHERE operator_concept_id < 99
        ORDER BY operator_concept_id"""
    assert centre.column(query.format("safe_harbor")) == [shown for _, shown in NUMBERS]
    limited = centre.column(query.format("lds"))
    cleared = [sent for (sent, _), value in zip(NUMBERS, limited, strict=True) if value is None]
    assert [sent["value_as_number"] for sent in cleared] == [1_615_680_123, 4_105_551_234, 555]
    hidden = f"FROM safe_harbor.measurement WHERE {unlike_a_concept('value_as_concept_id')}"
    assert centre.rows(hidden) == []


def test_no_key_joins_the_lds_and_links_still_hold(centre):
    keys = """SELECT unnest([person_id, visit_occurrence_id, measurement_id]) AS key
        FROM {0}.measurement FULL JOIN {0}.visit_occurrence
        USING (person_id, visit_occurrence_id)"""
    ours, theirs = (set(centre.column(keys.format(name))) for name in ("safe_harbor", "lds"))
    assert ours & theirs == {None}
    linked = """SELECT count(*), count(visit_occurrence_id), min(measurement.data_partner_id)
        FROM safe_harbor.measurement JOIN safe_harbor.person USING (person_id)"""
    assert centre.rows(linked) == [(len(NUMBERS) + 1, 0, 77)]


def test_a_year_counts_only_once_the_extract_covers_it(tmp_path):
    centre = Centre.create(tmp_path)
    events = [measurement(n, 1, measurement_date=f"{2020 + n}-02-01") for n in range(3)]
    declared = [{"site_abbrev": "abc", "update_date": "2021-12-15", "run_date": "2022-03-01"}]
    years = "SELECT measurement_id, year(measurement_date) FROM safe_harbor.measurement ORDER BY 2"

    tables = {"person": [person(1)], "measurement": events}
    first = centre.submit(tables | {"manifest": declared}, date(2022, 3, 1)).rows(years)
    second = centre.submit(tables, date(2022, 3, 2)).rows(years)

    assert [year for _, year in first] == [2020]
    assert [year for _, year in second] == [2020, 2021]
    assert second[0] == first[0]


def test_an_event_of_this_year_changes_nothing(tmp_path):
    centre = Centre.create(tmp_path)
    earlier = {"person": [person(1)], "measurement": [measurement(1, 1)]}
    new = [measurement(n, n - 1, measurement_date=f"{THIS_YEAR}-01-01") for n in (2, 3)]
    later = {"person": [person(1), person(2)], "measurement": [measurement(1, 1), *new]}

    def checksums(tables):
        files = centre.submit(tables).project.lake.current("safe_harbor").stored_files()
        return [file.sha256 for file in files]

    assert checksums(earlier) == checksums(later) != []


def test_colliding_keys_are_moved_for_good_in_a_table_of_several_files(tmp_path):
    centre = Centre.create(tmp_path, compute={"task_rows": 25})
    key_maker(centre.project, "safe_harbor_secret", 77, hash_bits=8)
    query = """SELECT year_of_birth, person_id, measurement_id FROM safe_harbor.measurement
        JOIN safe_harbor.person USING (person_id) WHERE value_as_number = year_of_birth - 1950"""

    def keys_of(persons):
        centre.submit(
            {
                "person": [person(n, year_of_birth=1950 + n) for n in range(persons)],
                "measurement": [measurement(n, n, value_as_number=n) for n in range(persons)],
            }
        )
        return set(centre.rows(query))

    before, after = keys_of(30), keys_of(45)

    assert before < after
    assert len({key for row in after for key in row[1:]}) == 90
    assert centre.project.lake.current("site_77__safe_harbor_keys").tables["moved"].rows


def test_a_set_that_is_switched_off_leaves_the_release(centre, monkeypatch):
    monkeypatch.setenv("N3C_RELEASES__SAFE_HARBOR", "false")
    release = build_release(centre.project)

    assert release.notes.changes[0].what == "The Safe Harbor set was dropped"
    assert not centre.project.lake.current("safe_harbor").stored_files()
    monkeypatch.undo()
    assert build_release(centre.project).sets["safe_harbor"]["person"].rows == 4

"""One offset for each person, and no edge that gives it away."""

from collections import defaultdict
from datetime import date, timedelta

import pytest

from n3c_assets.clinical.privacy.dates import offset_days
from n3c_assets_tests.clinical.extracts import measurement, person, visit
from n3c_assets_tests.clinical.privacy.centres import THIS_YEAR, Centre

START, PERSONS = date(2019, 1, 1), 40
MARGIN = timedelta(180)


def extract(days):
    """Each measurement holds its person and its true day, as numbers that pass."""
    events = [(n, n % PERSONS, START + timedelta(n)) for n in range(days)]
    end = events[-1][2]
    strays = [(5000, 0, date(1970, 1, 1)), (5001, 0, date(2099, 12, 31))]
    return {
        "person": [person(n, year_of_birth=1980 if n else THIS_YEAR - 95) for n in range(PERSONS)],
        "observation_period": [
            {"observation_period_id": n, "person_id": n, "period_type_concept_id": 32817}
            | {"observation_period_start_date": START, "observation_period_end_date": end}
            for n in range(PERSONS)
        ],
        "visit_occurrence": [
            visit(n, who, visit_start_date=day, visit_end_date=day + timedelta(3))
            for n, who, day in events
        ],
        "measurement": [
            measurement(n, who, measurement_date=day, measurement_datetime=f"{day} 10:30:00")
            | {"value_as_number": n, "range_low": who, "visit_occurrence_id": n if n < days else ""}
            for n, who, day in events + strays
        ],
    }


def offsets(centre, release):
    found = defaultdict(set)
    query = "SELECT range_low, value_as_number, measurement_date FROM date_shifted.measurement"
    for who, number, day in centre.rows(query, release):
        found[who].add((day - START).days - number)
    return found


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    centre = Centre.create(tmp_path_factory.mktemp("shifted"), releases={"date_shifted": True})
    return centre.submit(extract(900)).submit(extract(1000))


def test_each_person_has_one_offset_in_every_release(centre):
    first = offsets(centre, 1)

    assert first == offsets(centre, 2)
    assert len(first) == PERSONS
    assert all(len(own) == 1 for own in first.values())
    assert len(set.union(*first.values())) > PERSONS / 2


def test_offsets_cover_both_sides_and_are_never_zero(connection):
    draws = f"SELECT DISTINCT {offset_days('sha256(n::VARCHAR)')} FROM range(20000) AS draws (n)"
    assert {n for (n,) in connection.execute(draws).fetchall()} == set(range(-180, 181)) - {0}


def test_intervals_times_and_links_are_kept(centre):
    found = centre.rows(
        """SELECT DISTINCT visit_end_date - visit_start_date, measurement_date - visit_start_date,
            measurement_datetime - measurement_date::TIMESTAMP
        FROM date_shifted.measurement LEFT JOIN date_shifted.visit_occurrence
        USING (visit_occurrence_id, person_id) WHERE visit_end_date IS NOT NULL"""
    )
    assert found == [(3, 0, timedelta(hours=10, minutes=30))]


def test_exactly_the_events_near_the_edges_are_left_out(centre):
    first, last = START + MARGIN, START + timedelta(999) - MARGIN
    shift = {who: min(own) for who, own in offsets(centre, 2).items()}
    inside = [n for n in range(1000) if first <= START + timedelta(n + shift[n % PERSONS]) <= last]

    assert (
        centre.column("SELECT value_as_number FROM date_shifted.measurement ORDER BY 1") == inside
    )
    [(latest,)] = centre.rows("SELECT max(visit_end_date) FROM date_shifted.visit_occurrence")
    assert latest <= last
    counts = centre.suppressed("date_shifted")
    left_out = (
        n for (table, column, _), n in counts.items() if (table, column) == ("measurement", "")
    )
    assert sum(left_out) == 1002 - len(inside)


def test_a_period_ends_on_the_last_day_that_its_person_shows(centre):
    first, last = START + MARGIN, START + timedelta(999) - MARGIN
    expected = []
    for who, [shift] in sorted(offsets(centre, 2).items()):
        starts = [START + timedelta(n + shift) for n in range(int(who), 1000, PERSONS)]
        shown = [day for start in starts for day in (start, start + timedelta(3)) if day <= last]
        # Only the offset -180 moves the period's own end to a day that can be shown.
        expected.append((who, first, last if shift == -180 else max(shown)))

    assert expected == centre.rows(
        """SELECT DISTINCT range_low, observation_period_start_date, observation_period_end_date
        FROM date_shifted.observation_period JOIN date_shifted.measurement USING (person_id)
        ORDER BY 1"""
    )


def test_births_move_with_the_other_dates(centre):
    births = centre.rows(
        """SELECT DISTINCT range_low, year_of_birth, month_of_birth, is_age_90_or_older
        FROM date_shifted.person JOIN date_shifted.measurement USING (person_id) ORDER BY 1"""
    )
    shift = offsets(centre, 2)
    moved = [date(1980, 5, 15) + timedelta(min(shift[n])) for n in range(1, PERSONS)]
    assert births == [
        (0, None, None, True),
        *((n, d.year, d.month, False) for n, d in enumerate(moved, 1)),
    ]


def test_no_set_joins_another(centre):
    keys = " UNION ALL ".join(
        f"SELECT {table}_id AS key FROM {name}.{table}"
        for name in ("lds", "safe_harbor", "date_shifted")
        for table in ("person", "measurement", "visit_occurrence")
    )
    assert centre.rows(f"SELECT count(*) - count(DISTINCT key) FROM ({keys})") == [(0,)]


def test_the_operator_can_say_where_the_extract_starts(tmp_path):
    settings = {"date_shifted": True, "safe_harbor": False, "extract_start": {"ABC": "2019-07-01"}}
    centre = Centre.create(tmp_path, releases=settings).submit(extract(900))

    [(first,)] = centre.rows("SELECT min(measurement_date) FROM date_shifted.measurement")
    assert first >= date(2019, 7, 1) + MARGIN

"""A seeded population, in tables that belong to no source model."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from n3c_assets.core.engine import Connection
from n3c_assets.core.sql import file_literal

_VISITS_PER_PERSON = 8
_EVENTS_PER_VISIT = 7
_INVENTED_IDS = 50_000_000
_DAYS = 4 * 365
_TOWNS = [
    ("Baltimore", "MD", "21205"),
    ("Chapel Hill", "NC", "27514"),
    ("Aurora", "CO", "80045"),
    ("Portland", "OR", "97239"),
    ("Charlestown", "NH", "03603"),
]


def create_population(connection: Connection, persons: int, seed: int, rare_codes: int) -> None:
    """Create the tables `codes`, `towns`, `persons`, `visits` and `events`."""
    random = np.random.default_rng(seed)
    codes = file_literal(Path(__file__).parent / "codes.csv")
    connection.execute(
        f"""CREATE TABLE codes AS
            FROM read_csv({codes},
                types = {{code: 'VARCHAR', source_code: 'VARCHAR', weight: 'DOUBLE'}});
        CREATE TABLE towns AS
            FROM (VALUES {", ".join(str((n, *town)) for n, town in enumerate(_TOWNS, 1))})
            AS towns (town, city, state, zip)"""
    )
    _invent_codes(connection, rare_codes)
    draws = {
        "person": np.arange(1, persons + 1),
        "sex": random.choice([8507, 8532], persons),
        "race": random.choice([8527, 8516, 8515, 0], persons, p=[0.62, 0.2, 0.1, 0.08]),
        "ethnicity": random.choice([38003564, 38003563], persons, p=[0.84, 0.16]),
        "birth_year": random.integers(1928, 2019, persons),
        "birth_month": random.integers(1, 13, persons),
        "town": random.integers(1, len(_TOWNS) + 1, persons),
        "dies": random.random(persons) < 0.03,
    }
    connection.register("drawn_persons", pa.table(draws))
    owners = np.repeat(draws["person"], 1 + random.poisson(_VISITS_PER_PERSON - 1, persons))
    _draw_visits(connection, random, owners)
    _draw_events(connection, random, len(owners))
    connection.execute(
        """CREATE TABLE persons AS
        SELECT * EXCLUDE (dies), CASE WHEN dies THEN last_day END AS died
        FROM drawn_persons JOIN (
            SELECT person, min(started)::DATE AS first_day, max(ended)::DATE AS last_day
            FROM visits GROUP BY person) USING (person)"""
    )


def _invent_codes(connection: Connection, count: int) -> None:
    """Variants of the real codes, which together have a quarter of the events."""
    connection.execute(
        f"""INSERT INTO codes SELECT real.* REPLACE (
            real.code || '-' || n AS code, {_INVENTED_IDS} + n AS concept_id,
            real.name || ' ' || n AS name,
            total / 3 / {count or 1} AS weight, real.source_code || 'X' || n AS source_code)
        FROM range({count}) AS numbers (n) JOIN (
            SELECT *, row_number() OVER (ORDER BY concept_id) - 1 AS place,
                count(*) OVER () AS places, sum(weight) OVER () AS total
            FROM codes WHERE weight > 0) AS drawn ON place = n % places
        JOIN codes AS real USING (concept_id)"""
    )


def _draw_visits(connection: Connection, random: np.random.Generator, owners: np.ndarray) -> None:
    count = len(owners)
    kinds = random.choice([9202, 9203, 9201], count, p=[0.75, 0.13, 0.12])
    hours = np.where(kinds == 9201, random.integers(24, 240, count), random.integers(1, 4, count))
    draws = {
        "visit": np.arange(1, count + 1),
        "person": owners,
        "kind": kinds,
        "minute": random.integers(0, _DAYS, count) * 1440 + random.integers(420, 1080, count),
        "minutes": hours * 60,
    }
    connection.register("drawn_visits", pa.table(draws))
    connection.execute(
        """CREATE TABLE visits AS SELECT visit, person, kind, minutes,
            TIMESTAMP '2020-03-01' + to_minutes(minute) AS started,
            started + to_minutes(minutes) AS ended
        FROM drawn_visits"""
    )


def _draw_events(connection: Connection, random: np.random.Generator, visits: int) -> None:
    owners = np.repeat(np.arange(1, visits + 1), 1 + random.poisson(_EVENTS_PER_VISIT - 1, visits))
    codes = connection.execute("SELECT concept_id, weight FROM codes ORDER BY 1").fetchnumpy()
    count, weights = len(owners), np.asarray(codes["weight"])
    draws = {
        "event": np.arange(1, count + 1),
        "visit": owners,
        "concept_id": random.choice(codes["concept_id"], count, p=weights / weights.sum()),
        "progress": random.random(count),
        "deviation": random.standard_normal(count),
        "days": random.choice([5, 10, 30, 90], count),
    }
    connection.register("drawn_events", pa.table(draws))
    connection.execute(
        """CREATE TABLE events AS SELECT event, person, visit, concept_id,
            started + to_minutes((progress * minutes)::BIGINT) AS happened,
            round(median * exp(spread * deviation), 2) AS value,
            CASE WHEN domain = 'Measurement' AND median IS NULL
                THEN if(deviation > 0.6, 45884084, 45878583) END AS result,
            CASE WHEN domain = 'Drug' THEN days::INTEGER END AS days
        FROM drawn_events JOIN visits USING (visit) JOIN codes USING (concept_id)"""
    )

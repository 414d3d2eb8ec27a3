"""What the tasks that build one set for one site share, and the survey that finds it out."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date

from n3c_assets.clinical.keys.hashing import KeyMaker
from n3c_assets.clinical.privacy import dates
from n3c_assets.clinical.privacy.lists import Lists
from n3c_assets.clinical.privacy.numbers import (
    TellingConcepts,
    find_telling_concepts,
    unusual_concepts,
)
from n3c_assets.clinical.privacy.suppression import Suppression
from n3c_assets.clinical.privacy.text import JudgedText, find_refused_text, store_marks
from n3c_assets.clinical.set_names import SetName
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.vocabulary import Vocabulary
from n3c_assets.core.engine import Connection
from n3c_assets.core.lake import Lake, StoredFile, Table
from n3c_assets.core.project import Project


@dataclass(frozen=True)
class Terms:
    """What all of a site's sets are built under."""

    site: Site
    vocabulary: Vocabulary | None
    lists: Lists
    suppression: Suppression
    # The keys of the persons whose consent is withdrawn.
    withdrawn: tuple[int, ...]
    today: date
    # The last day that the extract can cover, and its first if the operator has given it.
    extracted: date
    extract_start: date | None


@dataclass(frozen=True)
class Plan:
    set_name: SetName
    terms: Terms
    # The tables with rows that the set is made from: the private ones, or the Limited Data Set.
    source: Mapping[str, Table]
    telling: TellingConcepts | None = None
    # For the Limited Data Set: its text, and the homes that only withdrawn persons live in.
    text: JudgedText | None = None
    vacated: tuple[int, ...] = ()
    # For the other sets. See `_persons` for the columns of `persons`.
    maker: KeyMaker | None = None
    window: dates.Window | None = None
    persons: Table | None = None
    unusual_concepts: Table | None = None
    # By table: the `key` and `reason` of each row that is left out, where links may name it.
    gone: Mapping[str, Table] = field(default_factory=dict)
    # By table: the `source` key and the new `key` of each row that stays.
    key_maps: Mapping[str, Table] = field(default_factory=dict)

    @property
    def work(self) -> str:
        return self.terms.site.dataset("work")

    def working_files(self) -> list[StoredFile]:
        tables = [self.persons, self.unusual_concepts, self.text.marks if self.text else None]
        tables += [*self.gone.values(), *self.key_maps.values()]
        return [file for table in tables if table for file in table.files]


def survey(project: Project, plan: Plan) -> Plan:
    """The task that looks at the whole site, reading few columns, before its tables are written."""
    with project.connect() as connection:
        if plan.maker is None:
            return _survey_private(connection, project.lake, plan)
        return _survey_limited(project, connection, plan, plan.maker)


def _survey_private(connection: Connection, lake: Lake, plan: Plan) -> Plan:
    terms = plan.terms
    refused = find_refused_text(
        connection, lake, plan.source, terms.vocabulary, terms.lists.allowed_text
    )
    marks = store_marks(connection, lake, plan.work, any(refused.values()))
    return replace(
        plan,
        text=JudgedText(marks, refused),
        telling=find_telling_concepts(connection, lake, plan.source, terms.vocabulary),
        vacated=_vacated_homes(connection, lake, plan) if terms.withdrawn else (),
    )


def _vacated_homes(connection: Connection, lake: Lake, plan: Plan) -> tuple[int, ...]:
    residents = f"""SELECT location_id, person_id IN (SELECT unnest({list(plan.terms.withdrawn)}))
        AS has_left FROM {lake.scan(plan.source["person"])}"""
    if "care_site" in plan.source:
        residents += f" UNION SELECT location_id, false FROM {lake.scan(plan.source['care_site'])}"
    found = connection.execute(
        f"""SELECT location_id FROM ({residents}) WHERE location_id IS NOT NULL
        GROUP BY ALL HAVING bool_and(has_left)"""
    ).fetchall()
    return tuple(key for (key,) in found)


def _survey_limited(project: Project, connection: Connection, plan: Plan, maker: KeyMaker) -> Plan:
    lake, terms = project.lake, plan.terms
    events = dates.all_events(lake, plan.source)
    if plan.set_name is SetName.SAFE_HARBOR:
        window, offset = dates.completed_years(terms.today, terms.extracted), "0"
    else:
        window = dates.away_from_edges(
            connection, events, terms.today, terms.extract_start, terms.extracted
        )
        offset = dates.offset_days(
            maker.digest(project, connection, "offset", "person_id::VARCHAR")
        )
    if "person" not in plan.source:
        return replace(plan, window=window)
    persons = _persons(lake.scan(plan.source["person"]), events, offset, window, terms.today)
    plan = replace(plan, window=window, persons=lake.write_table(connection, plan.work, persons))
    if terms.vocabulary is None:
        return plan
    unusual = lake.write_table(connection, plan.work, unusual_concepts(lake, terms.vocabulary))
    return replace(plan, unusual_concepts=unusual)


def _persons(persons: str, events: str, offset: str, window: dates.Window, today: date) -> str:
    """A person who first appears between two releases would date their first event: `_is_late`."""
    last = f"DATE '{window.last}'"
    return f"""WITH shifted AS (
            SELECT person_id, year_of_birth, {offset} AS _offset,
                make_date(year_of_birth, coalesce(month_of_birth, 6), 15) + _offset AS _birth
            FROM {persons}),
        seen AS (
            SELECT person_id, min(day + _offset) AS first_day,
                max(if(ended + _offset <= {last}, greatest(day, ended), day) + _offset)
                    FILTER (day + _offset <= {last}) AS last_day
            FROM {events} JOIN shifted USING (person_id) GROUP BY person_id)
        SELECT person_id, _offset, _birth, last_day AS _last_day,
            if(least(year_of_birth, year(_birth)) <= {dates.last_pooled_birth_year(today)},
                year_of_birth, NULL) AS _pooled_birth,
            greatest(_birth, first_day) > {last} AS _is_late
        FROM shifted LEFT JOIN seen USING (person_id)"""

import pytest

from n3c_assets.clinical.keys import ledger
from n3c_assets.clinical.keys.hashing import SITE_KEY_SECRET, key_maker
from n3c_assets.clinical.site_data import site_omop
from n3c_assets.core.errors import InputError
from n3c_assets_tests.clinical.extracts import measurement, person, rows, visit

KEYS = "SELECT value_as_number::INTEGER, measurement_id FROM lds.measurement"


def weights(ids, **fields):
    return [measurement(id_, 1, value_as_number=n, **fields) for n, id_ in enumerate(ids)]


def test_any_source_id_gives_a_stable_key_with_the_partner_id(project, submit):
    ids = ["7", "007", "-7", str(2**64 - 1), "text id", "1"]
    submit({"person": [person(1)], "measurement": weights(ids)})
    first = dict(rows(project, KEYS))
    submit({"person": [person(1)], "measurement": weights([*ids, "new"], range_low=3)})

    assert len(set(first.values())) == len(ids)
    assert all(0 <= key < 2**63 and key % 1024 == 77 for key in first.values())
    assert first.items() < dict(rows(project, KEYS)).items()
    assert rows(project, "SELECT person_id FROM lds.person") != [(first[5],)]


def test_collisions_are_resolved_for_good(project, site, submit, monkeypatch):
    key_maker(project, SITE_KEY_SECRET, site.id, hash_bits=11)
    monkeypatch.setattr(ledger, "_KEYS_PER_TASK", 500)

    def send(numbers):
        events = [measurement(n, 1, value_as_number=n, visit_occurrence_id=n) for n in numbers]
        visits = [visit(n, 1, admitted_from_concept_id=n) for n in numbers]
        submit({"person": [person(1)], "visit_occurrence": visits, "measurement": events})
        linked = f"{KEYS} JOIN lds.visit_occurrence USING (visit_occurrence_id, person_id)"
        keys = rows(project, f"{linked} WHERE admitted_from_concept_id = value_as_number")
        assert len(keys) == len({key for _, key in keys}) == len(numbers)
        return dict(keys)

    first, second, third = send(range(200)), send(range(100, 400)), send(range(400))

    assert project.lake.current(site.dataset("keys")).tables["moved"].rows > 50
    assert third == first | second == second | first


def test_every_kind_of_link_is_rewritten(project, site, submit):
    event = {"measurement_event_id": 2, "meas_event_field_concept_id": 1147070}
    pair = {"domain_concept_id_1": 21, "fact_id_1": 1, "domain_concept_id_2": 8, "fact_id_2": 1}
    verdict = submit(
        {
            "person": [person(1), person(2)],
            "visit_occurrence": [visit(1, 1), visit(2, 1, preceding_visit_occurrence_id=1)],
            "measurement": [
                measurement(1, 1, visit_occurrence_id=1, provider_id=404, **event),
                measurement(2, 2, visit_occurrence_id=1),
            ],
            "cost": [{"cost_id": 1, "cost_event_id": 1, "cost_domain_id": "Measurement"}],
            "fact_relationship": [pair],
            "n3c_control_map": [
                {"case_person_id": 1, "buddy_num": 1, "control_person_id": 2},
                {"case_person_id": 1, "buddy_num": 2, "control_person_id": ""},
            ],
        }
    )
    tables = site_omop(project, site).tables

    def column(table, name):
        with project.connect() as connection:
            query = f"SELECT {name} FROM {project.lake.scan(tables[table])} ORDER BY _line"
            return [value for (value,) in connection.execute(query).fetchall()]

    persons, visits = (
        column("person", "person_id"),
        column("visit_occurrence", "visit_occurrence_id"),
    )
    first = column("measurement", "measurement_id")[0]
    assert column("visit_occurrence", "preceding_visit_occurrence_id") == [None, visits[0]]
    assert column("measurement", "visit_occurrence_id") == [visits[0], None]
    assert column("measurement", "measurement_event_id") == [visits[1], None]
    assert column("measurement", "provider_id") == [None, None]
    assert column("cost", "cost_event_id") == [first]
    assert column("fact_relationship", "[fact_id_1, fact_id_2]") == [[first, visits[0]]]
    controls = column("control_map", "[case_person_id, control_person_id]")
    assert controls == [persons, [persons[0], None]]
    cleared = [(f.lines, f.count) for f in verdict.findings if f.rule == "cleared_links"]
    assert cleared == [((2,), 1), ((3,), 1)]


def test_a_changed_or_lost_secret_is_refused(project, submit, monkeypatch):
    submit({"person": [person(1)]})
    released = rows(project, "FROM lds.person")

    monkeypatch.setenv("N3C_KEY_SECRET", "another secret, long enough")
    with pytest.raises(InputError, match="not the one"):
        submit({"person": [person(1)]})
    monkeypatch.delenv("N3C_KEY_SECRET")
    project.path("secrets/key_secret").unlink()
    with pytest.raises(InputError, match="missing"):
        submit({"person": [person(1)]})
    assert rows(project, "FROM lds.person") == released

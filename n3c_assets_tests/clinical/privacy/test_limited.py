"""The rules that come before any release, and the operator's lists."""

import pytest

from n3c_assets.clinical.privacy.lists import load_lists
from n3c_assets.clinical.releases.notes import notes_for_operators
from n3c_assets.clinical.releases.publishing import build_release
from n3c_assets.clinical.releases.record import find_release
from n3c_assets.core.errors import InputError
from n3c_assets_tests.clinical.extracts import measurement, person, visit
from n3c_assets_tests.clinical.privacy.centres import Centre, concept, condition

SECRET, ITS_SOURCE, COMMON, SECRET_VISIT = 4000001, 4000002, 4000003, 4000004
# What is sent as city and ZIP code, and what is released.
PLACES = [
    (("Baltimore", " 21205-1234 "), ("Baltimore", "21205")),
    (("BALTIMORE", "212051234"), ("BALTIMORE", "21205")),
    (("Baltimore", "21205.0"), ("Baltimore", "21205")),
    (("Acworth", "03601.0"), (None, "00000")),
    (("Sancho Panza", "21205"), (None, "21205")),
    (("Baltimore", "212XX"), (None, "212")),
    (("Baltimore", "2120"), (None, None)),
    (("Acworth", "03601"), (None, "00000")),
    (("Anywhere", "205"), (None, "00000")),
    (("Window Rock", "86515-0001"), (None, "865")),
    (("Mashpee", "02649"), (None, "026")),
]
TEXTS = [
    ("E11.9", True),
    ("E119", True),
    ("ICD10CM:E11.9", True),
    ("Quixote:E11.9", False),
    ("E11.9 per Miss Quixote", False),
    ("Our Own Label", True),
    ("Ms Q", False),
]


@pytest.fixture(scope="module")
def centre(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limited")
    (folder / "sensitive.csv").write_text(
        "Concept_ID;Source_Value;Domains;Removal_Reason\n"
        f"{SECRET};;;never event\n;Y65.53;condition, observation;never event\n{SECRET_VISIT};;;\n"
        "8657;;person;\n"
    )
    (folder / "tribal.csv").write_text("zip\n86515\n  \n2649\n")
    (folder / "text.csv").write_text("text\nour own label\n")
    names = {"sensitive_concepts": "sensitive", "tribal_zips": "tribal", "allowed_text": "text"}
    icd = {"domain": "Condition", "vocabulary": "ICD10CM"}
    concepts = [
        concept(SECRET, "111111", **icd),
        concept(ITS_SOURCE, "Y65.51", **icd) | {"standard_concept": ""},
        concept(COMMON, "E11.9", **icd),
    ]
    maps = [{"concept_id_1": ITS_SOURCE, "concept_id_2": SECRET, "relationship_id": "Maps to"}]
    centre = Centre.create(
        folder,
        concepts={"concept": concepts, "concept_relationship": maps},
        privacy={setting: f"../{name}.csv" for setting, name in names.items()},
    )
    modifiers = "certainty=Negated; experiencer=patient,status=Quixote"
    return centre.submit(
        {
            "person": [person(1, race_concept_id=8657, race_source_value="01"), person(2)],
            "location": [
                {"location_id": n, "city": city, "zip": code, "country_concept_id": n}
                for n, ((city, code), _) in enumerate(PLACES, 1)
            ],
            "visit_occurrence": [visit(1, 1), visit(2, 1, visit_concept_id=SECRET_VISIT)],
            "visit_detail": [
                {"visit_detail_id": 1, "person_id": 1, "visit_occurrence_id": 2}
                | {"visit_detail_start_date": "2021-03-14", "visit_detail_end_date": "2021-03-14"}
                | {"visit_detail_concept_id": 9201, "visit_detail_type_concept_id": 32817}
            ],
            "condition_occurrence": [
                condition(100, 1, SECRET),
                condition(101, 1, 0, condition_source_value="y6551"),
                condition(102, 1, 0, condition_source_concept_id=ITS_SOURCE),
                condition(103, 1, COMMON, condition_source_value="ICD10:Y6553"),
                *(
                    condition(n, 2, COMMON, f"2021-03-{n:02}", condition_source_value=text)
                    for n, (text, _) in enumerate(TEXTS, 1)
                ),
            ],
            "measurement": [
                measurement(1, 1, visit_occurrence_id=2, measurement_time="2021-03-14"),
                measurement(2, 2, visit_occurrence_id=1, measurement_time="10:30"),
            ],
            "note": [{"note_id": 1, "person_id": 1, "note_date": "2021-01-01"}],
            "note_nlp": [{"note_nlp_id": 1, "note_id": 1, "term_modifiers": modifiers}],
        }
    )


def test_zip_codes_are_tidied_before_areas_are_reduced(centre):
    places = centre.rows("SELECT city, zip FROM lds.location ORDER BY country_concept_id")
    assert places == [released for _, released in PLACES]


def test_only_listed_text_passes(centre):
    query = (
        "SELECT condition_source_value FROM lds.condition_occurrence ORDER BY condition_start_date"
    )
    assert centre.column(query) == [text if passes else None for text, passes in TEXTS]
    assert centre.column("SELECT measurement_time FROM lds.measurement ORDER BY 1") == [
        "10:30",
        None,
    ]
    reason = "text that is not on the allow-list"
    assert centre.suppressed("lds")["condition_occurrence", "condition_source_value", reason] == 3


def test_a_sensitive_concept_is_gone_in_every_spelling_and_from_the_eras(centre):
    assert centre.suppressed("lds")["condition_occurrence", "", "never event"] == 4
    for name in ("lds", "safe_harbor"):
        concepts = f"""SELECT condition_concept_id FROM {name}.condition_occurrence
            UNION SELECT condition_concept_id FROM {name}.condition_era"""
        assert centre.column(concepts) == [COMMON]
    races = centre.rows("SELECT race_concept_id, race_source_value FROM lds.person ORDER BY 1")
    assert races == [(0, None), (8527, None)]


def test_nothing_points_at_a_suppressed_row_and_a_shared_visit_costs_no_person(centre):
    assert centre.rows("FROM lds.visit_detail") == []
    assert centre.suppressed("lds")["visit_detail", "", "sensitive concept"] == 1
    assert centre.column("SELECT visit_occurrence_id FROM lds.measurement") == [None, None]


def test_term_modifiers_are_split(centre):
    parts = "term_modifiers, term_modifier_certainty, term_modifier_subject, term_modifier_status"
    for name in ("lds", "safe_harbor"):
        found = centre.rows(f"SELECT {parts} FROM {name}.note_nlp")
        assert found == [(None, "Negated", "patient", None)]


def test_the_notes_name_the_lists_in_force(centre):
    notes = notes_for_operators(find_release(centre.project))
    checksum = load_lists(centre.project).in_force["tribal_zips"].sha256
    assert f"| Tribal ZIP codes | tribal.csv | 2 | {checksum} | all |" in " ".join(notes.split())


def test_a_long_list_with_many_reasons_needs_little_memory(tmp_path):
    listed = "".join(f"{5_000_000 + n},X{n}.1,reason {n % 50}\n" for n in range(5000))
    (tmp_path / "list.csv").write_text(f"concept_id,source_value,removal_reason\n{listed}")
    centre = Centre.create(
        tmp_path,
        compute={"memory_limit": "1GB"},
        privacy={"sensitive_concepts": str(tmp_path / "list.csv")},
        releases={"safe_harbor": False},
    )
    conditions = [
        condition(1, 1, COMMON),
        condition(2, 1, 5_000_107),
        condition(3, 1, COMMON, condition_source_value="ICD10CM:x49991"),
    ]
    centre.submit({"person": [person(1)], "condition_occurrence": conditions})

    left_out = {why: n for (_, column, why), n in centre.suppressed("lds").items() if not column}
    assert left_out == {"reason 7": 1, "reason 49": 1}
    assert centre.column("SELECT condition_concept_id FROM lds.condition_occurrence") == [COMMON]


@pytest.mark.parametrize(("is_held", "eras"), [(False, [COMMON]), (True, [])])
def test_a_new_list_reaches_what_is_already_released(tmp_path, monkeypatch, is_held, eras):
    centre = Centre.create(tmp_path, releases={"safe_harbor": False})
    conditions = [condition(1, 1, COMMON), condition(2, 1, SECRET, condition_source_value="Y65.51")]
    tables = {"person": [person(1)], "condition_occurrence": conditions}
    centre.submit(tables)
    if is_held:
        centre.submit(tables | {"manifest": [{"site_abbrev": "elsewhere"}]}, outcome="held")
    centre.project.path("list.csv").write_text("source_value\nY6551\n")
    monkeypatch.setenv("N3C_PRIVACY__SENSITIVE_CONCEPTS", "list.csv")

    assert "was rebuilt under other lists" in notes_for_operators(build_release(centre.project))
    assert centre.column("SELECT condition_concept_id FROM lds.condition_occurrence") == [COMMON]
    assert centre.column("SELECT condition_concept_id FROM lds.condition_era") == eras


@pytest.mark.parametrize(
    ("setting", "text", "cause"),
    [
        ("tribal_zips", "zip\n86515\nsoon\n", "line 3 is not a ZIP code"),
        ("tribal_zips", "code\n86515\n", "no column zip"),
        ("sensitive_concepts", "id\n5\n", "line 2 has no concept_id"),
        ("sensitive_concepts", "concept_id,domains\n5,labs\n", "labs is no OMOP table"),
        ("sensitive_concepts", "concept_id\n", "lists nothing"),
        ("allowed_text", None, "not a file"),
    ],
)
def test_a_list_that_cannot_be_trusted_is_refused(project, monkeypatch, setting, text, cause):
    monkeypatch.setenv(f"N3C_PRIVACY__{setting.upper()}", "list.csv")
    if text:
        project.path("list.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_lists(project)

"""Tables with planted faults, and the results that they should give."""

from n3c_assets_tests.clinical.extracts import measurement, person

WEIGHT, OLD_WEIGHT = 3025315, 4099154
_USUAL = {"concept_name": "x", "vocabulary_id": "x", "concept_class_id": "x", "concept_code": "x"}
_DOMAINS = {WEIGHT: "Measurement", 9529: "Unit", 8532: "Gender", 9202: "Visit"}
CONCEPTS = [
    {"concept_id": concept, "domain_id": domain, "standard_concept": "S", **_USUAL}
    for concept, domain in _DOMAINS.items()
] + [{"concept_id": OLD_WEIGHT, "domain_id": "Measurement", "invalid_reason": "U", **_USUAL}]


def cohort(persons, first=1, per_person=1, **fields):
    ids = range(first, first + persons)
    return {
        "person": [person(n, month_of_birth=n % 12 + 1) for n in ids],
        "measurement": [
            measurement(n * 100 + k, n, **fields) for n in ids for k in range(per_person)
        ],
    }


def with_concepts(*concepts):
    rows = [measurement(n, 1, measurement_concept_id=c) for n, c in enumerate(concepts)]
    return {"person": [person(1)], "measurement": rows}


def outcome(results, rule, place=""):
    found = next(r for r in results if r.check.rule.name == rule and place in r.check.place)
    return (*found.measured[:2], found.status)

"""The BiomarkerKB record, version 0.3.4. Real records break it, so a fault is only a warning."""

from typing import Annotated, Any, Literal, Required

from pydantic import ConfigDict, StringConstraints, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails
from typing_extensions import TypedDict

Text = Annotated[str, StringConstraints(min_length=1)]
Accession = Annotated[str, StringConstraints(pattern=r"^.+:.+$")]
# Tables cannot tell an empty cell from an absent one, so optional values may be empty.
OptionalAccession = Annotated[str, StringConstraints(pattern=r"^(.+:.+)?$")] | None
Loinc = Annotated[str, StringConstraints(pattern=r"^([0-9]+-[0-9])?$")] | None
RoleName = Literal[
    "risk", "diagnostic", "prognostic", "monitoring", "predictive", "response", "safety"
]


class Synonym(TypedDict, total=False):
    synonym: str | None


class Entity(TypedDict, total=False):
    recommended_name: Required[Text]
    synonyms: list[Synonym] | None


class Specimen(TypedDict, total=False):
    name: str | None
    id: OptionalAccession
    name_space: str | None
    url: str | None
    loinc_code: Loinc


class Quotation(TypedDict, total=False):
    evidence: str | None


class Tag(TypedDict):
    tag: Text


class Source(TypedDict):
    id: Text
    database: Text
    url: Text


class Evidence(Source, total=False):
    evidence_list: list[Quotation] | None
    tags: list[Tag] | None


class Component(TypedDict, total=False):
    biomarker: Required[Text]
    assessed_biomarker_entity: Required[Entity]
    assessed_biomarker_entity_id: Required[Accession]
    assessed_entity_type: Required[Text]
    specimen: list[Specimen] | None
    evidence_source: Required[list[Evidence]]


class Role(TypedDict):
    role: RoleName


class Name(TypedDict):
    id: Text
    name: Text
    resource: Text
    url: Text


class RecommendedName(Name, total=False):
    description: str | None


class Subject(TypedDict, total=False):
    id: Required[str]
    recommended_name: Required[RecommendedName]
    synonyms: list[Name] | None


class Reference(TypedDict):
    type: Text
    id: Text
    url: Text


class Citation(TypedDict, total=False):
    title: Required[Text]
    journal: Required[Text]
    authors: Required[Text]
    date: Required[Text]
    reference: list[Reference] | None
    evidence: list[Source] | None


class Biomarker(TypedDict, total=False):
    __pydantic_config__ = ConfigDict(strict=True, extra="forbid")  # type: ignore[misc]

    biomarker_component: Required[list[Component]]
    best_biomarker_role: Required[list[Role]]
    condition: Subject | None
    exposure_agent: Subject | None
    evidence_source: list[Evidence] | None
    citation: list[Citation] | None


_VALIDATOR = TypeAdapter(Biomarker).validator
_WORDS = {
    "missing": "is missing",
    "string_too_short": "is empty",
    "string_pattern_mismatch": "has the wrong form",
    "literal_error": "is not a known role",
    "string_type": "is not text",
    "list_type": "is not a list",
    "dict_type": "is not an object",
}


def departures(record: Any) -> list[ErrorDetails]:
    """Where a record leaves the schema, by a fault or by a key of its own."""
    try:
        _VALIDATOR.validate_python(record)
    except ValidationError as error:
        return error.errors(include_url=False, include_context=False)
    return []


def warnings_for(found: list[ErrorDetails]) -> set[str]:
    """A sentence for each kind of fault. Keys outside the schema pass through unremarked."""
    return {
        ".".join(step for step in departure["loc"] if isinstance(step, str))
        + f" {_WORDS.get(departure['type'], 'is not valid')}"
        for departure in found
        if departure["type"] != "extra_forbidden"
    }

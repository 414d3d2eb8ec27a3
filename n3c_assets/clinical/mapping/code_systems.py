"""Which vocabularies a source's name for a code system stands for."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from n3c_assets.clinical.mapping.fixes import Fixes
from n3c_assets.core.files import shipped_rows
from n3c_assets.core.tables.layout import squashed


class CodeSystem(NamedTuple):
    vocabularies: list[str]
    concept_class: str = ""
    # Where its unmapped codes go if their source implies no table.
    usual_table: str = ""


@cache
def _shipped() -> dict[tuple[str, str], CodeSystem]:
    return {
        (name, row["table"]): CodeSystem(
            row["vocabularies"].split("|"), row["concept_class"], row["usual_table"]
        )
        for row in shipped_rows(__file__, "code_systems.csv")
        for name in row["names"].split("|")
    }


def code_system(name: str, table: str, fixes: Fixes, loaded: Iterable[str]) -> CodeSystem:
    """`table` matters, as ICD-9 in a table of procedures is not ICD-9 in one of diagnoses."""
    fixed = fixes.code_systems.get(squashed(name))
    word = squashed(fixed or name).removeprefix("umls")
    known = _shipped().get((word, table)) or _shipped().get((word, "")) or CodeSystem([])
    exact = [vocabulary for vocabulary in loaded if squashed(vocabulary) == word]
    # WHO's ICD10 is a vocabulary of its own, but a site that writes that name means ICD10CM.
    ordered = [*exact, *known.vocabularies] if fixed else [*known.vocabularies, *exact]
    return known._replace(vocabularies=list(dict.fromkeys(ordered)))

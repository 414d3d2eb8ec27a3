"""The source models' names. This module imports nothing slow, as `n3c --help` needs it."""

from enum import StrEnum


class Cdm(StrEnum):
    OMOP = "omop"
    PCORNET = "pcornet"
    ACT = "act"
    TRINETX = "trinetx"
    PEDSNET = "pedsnet"

    @property
    def spellings(self) -> tuple[str, ...]:
        """What a site of this model writes in a zip's name and in its MANIFEST."""
        return ("omop", "pedsnet") if self is Cdm.PEDSNET else (self.value,)

"""PCORnet CDM 5.1 and 6.x."""

from collections.abc import Iterator

from n3c_assets.clinical.mapping.value_sets import ValueSets
from n3c_assets.clinical.sources.common import n3c_parts
from n3c_assets.clinical.sources.model import SourceModel
from n3c_assets.clinical.sources.parts import Part
from n3c_assets.clinical.sources.pcornet.events import codes, drugs
from n3c_assets.clinical.sources.pcornet.people import deaths, encounters, persons
from n3c_assets.clinical.sources.pcornet.results import results
from n3c_assets.clinical.sources.pcornet.tables import TABLES, UNREAD


def _adapt(concept: ValueSets) -> Iterator[Part]:
    for parts in (persons, encounters, deaths, codes, drugs, results):
        yield from parts(concept)
    yield from n3c_parts("patid")


MODEL = SourceModel.of(TABLES, person_table="demographic", adapt=_adapt, unread_tables=UNREAD)

"""Tables that are computed from a site's other OMOP tables."""

from n3c_assets.clinical.derived.derivation import Derivation
from n3c_assets.clinical.derived.eras import CONDITION_ERA, DRUG_ERA
from n3c_assets.clinical.derived.spans import DEATH, MACROVISIT, OBSERVATION_PERIOD

# Each wave reads only tables that are final by then.
WAVES: tuple[dict[str, Derivation], ...] = (
    {"death": DEATH},
    {
        "drug_era": DRUG_ERA,
        "condition_era": CONDITION_ERA,
        "observation_period": OBSERVATION_PERIOD,
        "macrovisit": MACROVISIT,
    },
)

"""ACT's tables: the columns that we read, and those that we know and leave."""

from n3c_assets.clinical.sources.common import declare, n3c_tables
from n3c_assets.clinical.sources.model import Parent

# The rows of one fact share these, and differ in their modifier.
FACT = ("encounter_num", "patient_num", "concept_cd", "provider_id", "start_date", "instance_num")
_PATIENT = (Parent("patient_num", "patient_dimension"),)
_AUDIT = "update_date download_date import_date sourcesystem_cd upload_id *_blob"

TABLES = [
    declare(
        "patient_dimension",
        """patient_num:id birth_date:birth death_date:datetime vital_status_cd sex_cd race_cd
        ethnicity_cd language_cd zip_cd""",
        f"{_AUDIT} age_in_years_num marital_status_cd religion_cd statecityzip_path income_cd",
        key=("patient_num",),
    ),
    declare(
        "visit_dimension",
        "encounter_num:id patient_num:id start_date:datetime end_date:datetime inout_cd",
        f"{_AUDIT} active_status_cd location_cd location_path length_of_stay",
        # Sites reuse encounter numbers.
        key=("encounter_num", "patient_num"),
        parents=_PATIENT,
        needs=("start_date",),
    ),
    declare(
        "observation_fact",
        """encounter_num:id patient_num:id concept_cd provider_id start_date:datetime modifier_cd
        instance_num:id valtype_cd tval_char nval_num:float valueflag_cd quantity_num:float
        units_cd end_date:datetime""",
        f"{_AUDIT} location_cd confidence_num text_search_index",
        parents=_PATIENT,
        needs=("concept_cd", "start_date"),
        identity=(*FACT, "nullif(modifier_cd, '@')"),
        is_overcounted=True,
    ),
    declare("n3c_vocab_map", "local_prefix omop_vocab", needs=("local_prefix", "omop_vocab")),
    declare(
        "act_standard2local_code_map",
        "act_standard_code local_concept_cd",
        "name_char *_path path_element",
        needs=("act_standard_code", "local_concept_cd"),
    ),
    *n3c_tables("patient_dimension", "patid"),
]

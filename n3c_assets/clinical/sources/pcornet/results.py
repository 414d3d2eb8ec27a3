"""PCORnet's laboratory results, vital signs and observations."""

from collections.abc import Iterator

from n3c_assets.clinical.mapping import concepts
from n3c_assets.clinical.mapping.value_sets import ValueSets, looked_up
from n3c_assets.clinical.sources.common import LINE, joined, loinc_answer, number, on_day
from n3c_assets.clinical.sources.parts import Events, Part, Rows
from n3c_assets.clinical.sources.pcornet.events import OF_VISIT, code_or_name, origin
from n3c_assets.clinical.sources.pcornet.tables import NO_ANSWER
from n3c_assets.core.files import shipped_rows

_BLOOD_TYPE = "882-1"
_VENTILATION = 4230167
_SYSTOLIC, _DIASTOLIC = 3004249, 3012888


def results(concept: ValueSets) -> Iterator[Part]:
    yield _labs(concept)
    yield from _vitals(concept)
    yield Events(
        "measurement",
        "obs_clin",
        f"""SELECT {_observed(concept, "obsclin", "obsclin_result_snomed")},
            obsclin_type AS system, obsclin_code AS code
        FROM sent.obs_clin""",
    )
    yield from _general_observations(concept)
    loinc = "if(is_item, pro_item_loinc, pro_measure_loinc)"
    yield Events(
        "observation",
        "pro_cm",
        f"""SELECT pro_cm_id AS _source_id, {OF_VISIT}, {on_day("start", "pro_date", "pro_time")},
            {code_or_name("'LOINC'", loinc, "pro_item_name")},
            if(is_item, pro_response_num, pro_measure_score) AS value_as_number,
            {concept("result", "pro_response_text", None)} AS value_as_concept_id,
            pro_response_text AS value_as_string,
            {loinc_answer("pro_response_text")} AS answer_code,
            {concepts.PATIENT_SURVEY} AS type_concept_id
        FROM (SELECT *, coalesce(pro_item_loinc, pro_response_text, pro_response_num::VARCHAR)
            IS NOT NULL AS is_item FROM sent.pro_cm)""",
    )


def _stated(column: str) -> str:
    return f"CASE WHEN upper({column}) NOT IN ('NI', 'UN', 'OT') THEN {column} END"


def _labs(concept: ValueSets) -> Events:
    listed = shipped_rows(__file__, "lab_names.csv")
    names = {name: row["loinc"] for row in listed for name in row["names"].split("|")}
    day = "coalesce(result_date, specimen_date, lab_order_date)"
    time = """CASE WHEN result_date IS NOT NULL THEN result_time
        WHEN specimen_date IS NOT NULL THEN specimen_time END"""
    query = f"""SELECT lab_result_cm_id AS _source_id, {OF_VISIT}, {on_day("start", day, time)},
            CASE WHEN loinc IS NOT NULL THEN 'LOINC' WHEN raw_lab_name IS NOT NULL
                THEN 'RAW_LAB_NAME' ELSE lab_px_type END AS system,
            coalesce(loinc, raw_lab_name, lab_px) AS code, {origin(concept, "lab_result_source")},
            result_num AS value_as_number,
            {concept("operator", "result_modifier", None)} AS operator_concept_id,
            coalesce({_stated("result_qual")}, raw_result) AS value_source_value,
            coalesce(CASE WHEN loinc = '{_BLOOD_TYPE}' THEN coalesce(
                    {concept("blood_type", "raw_result", None)},
                    {concept("blood_type", "result_qual", None)}) END,
                {concept("result", "result_qual", None)},
                CASE WHEN result_num IS NULL THEN {concept("result", "raw_result", None)} END
            ) AS value_as_concept_id,
            result_snomed AS answer_code,
            coalesce({_stated("result_unit")}, raw_unit) AS unit_source_value,
            {number("norm_range_low")} AS range_low, {number("norm_range_high")} AS range_high
        FROM (SELECT *, coalesce({_stated("lab_loinc")},
            {looked_up("lower(trim(raw_lab_name))", names)}) AS loinc FROM sent.lab_result_cm)"""
    return Events("measurement", "lab_result_cm", query)


def _vitals(concept: ValueSets) -> Iterator[Events]:
    """One row of VITAL holds up to five readings and two habits."""
    readings = {
        "ht": (4177340, "[in_i]"),
        "wt": (4099154, "[lb_av]"),
        "original_bmi": (4245997, "kg/m2"),
        "systolic": (concept("systolic_position", "bp_position", _SYSTOLIC), "mm[Hg]"),
        "diastolic": (concept("diastolic_position", "bp_position", _DIASTOLIC), "mm[Hg]"),
    }
    kinds = {
        column: (
            "measurement",
            f"{column} IS NOT NULL",
            f"{id_} AS concept_id, {column} AS value_as_number, '{unit}' AS unit_source_value",
        )
        for column, (id_, unit) in readings.items()
    } | {
        column: (
            "observation",
            f"coalesce(upper(trim({column})), '') NOT IN {NO_ANSWER}",
            f"""{id_} AS concept_id, {concept(column, column)} AS value_as_concept_id,
            {column} AS value_source_value""",
        )
        for column, id_ in (("smoking", 43054909), ("tobacco", 36305168))
    }
    earlier = ["false"]
    for column, (table, is_there, values) in kinds.items():
        query = f"""SELECT {joined("vitalid", f"'{column}'")} AS _source_id, {OF_VISIT}, {values},
                '{column.upper()}' AS source_value, {origin(concept, "vital_source")},
                {on_day("start", "measure_date", "measure_time")},
                {" OR ".join(earlier)} AS _is_extra
            FROM sent.vital WHERE {is_there}"""
        yield Events(table, "vital", query)
        earlier.append(is_there)


def _observed(concept: ValueSets, stem: str, snomed: str = "NULL") -> str:
    text, quality = f"{stem}_result_text", f"{stem}_result_qual"
    return f"""{stem}id AS _source_id, {OF_VISIT}, {stem}_providerid AS provider_id,
        {_span("", stem)}, {origin(concept, f"{stem}_source")},
        {stem}_result_num AS value_as_number, {text} AS value_as_string,
        coalesce({_stated(quality)}, {text}) AS value_source_value,
        coalesce({concept("result", quality, None)}, {concept("result", text, None)})
            AS value_as_concept_id,
        coalesce({snomed}, {loinc_answer(text)}) AS answer_code,
        {concept("operator", f"{stem}_result_modifier", None)} AS operator_concept_id,
        {_stated(f"{stem}_result_unit")} AS unit_source_value"""


def _span(prefix: str, stem: str) -> str:
    start = on_day(f"{prefix}start", f"{stem}_start_date", f"{stem}_start_time")
    return f"{start}, {on_day(f'{prefix}end', f'{stem}_stop_date', f'{stem}_stop_time')}"


def _general_observations(concept: ValueSets) -> Iterator[Part]:
    """N3C's exporter also puts flags, transfers and oxygen devices into OBS_GEN."""
    rows = """(SELECT *, CASE
        WHEN upper(obsgen_type) = 'PC_COVID' AND upper(obsgen_result_text) = 'Y'
            THEN 'FLAG:' || obsgen_code
        WHEN upper(obsgen_type) = 'UD_ADTEVENT' THEN 'ADT'
        WHEN upper(obsgen_type) IN ('UD_N3C_O2_DEVICE', 'UD_CLINICTYPE') THEN upper(obsgen_code)
        END AS special FROM sent.obs_gen)"""
    yield Rows(
        "visit_occurrence",
        "obs_gen",
        f"""SELECT {joined("'obs_gen'", "obsgenid")} AS _source_id, patid AS person_id, {LINE},
            {concepts.ICU} AS visit_concept_id, {_span("visit_", "obsgen")},
            {concepts.EHR} AS visit_type_concept_id, obsgen_code AS visit_source_value
        FROM {rows} WHERE special = 'FLAG:2000'""",
    )
    wards = (concepts.ICU, concepts.EMERGENCY_ROOM, concepts.HOSPITAL_WARD)
    ward = looked_up("trim(obsgen_code)", {str(id_): id_ for id_ in wards})
    yield Rows(
        "visit_detail",
        "obs_gen",
        f"""SELECT obsgenid AS _source_id, {OF_VISIT}, {_span("visit_detail_", "obsgen")},
            coalesce({ward}, 0) AS visit_detail_concept_id,
            obsgen_code AS visit_detail_source_value, {concepts.EHR} AS visit_detail_type_concept_id
        FROM {rows} WHERE special = 'ADT'""",
    )
    fixed = {
        "FLAG:3000": (_VENTILATION, "procedure_occurrence"),
        "ROOM_AIR": (concepts.ROOM_AIR, "device_exposure"),
        "OT_O2_DEVICE": (concepts.OTHER_OXYGEN_DEVICE, "device_exposure"),
        "PASC": (concepts.LONG_COVID_CLINIC, "observation"),
    }
    ids, tables = {k: v[0] for k, v in fixed.items()}, {k: v[1] for k, v in fixed.items()}
    yield Events(
        "observation",
        "obs_gen",
        f"""SELECT {_observed(concept, "obsgen")}, obsgen_type AS system, obsgen_code AS code,
            {looked_up("special", ids)} AS concept_id,
            coalesce({looked_up("special", tables)}, 'observation') AS implied_table
        FROM {rows} WHERE coalesce(special, '') NOT IN ('FLAG:2000', 'ADT')""",
    )

"""Biomarker IDs one record at a time, on indexed collections: `python -m … URL FILE`.

It makes as many round trips as BiomarkerKB's assignment, five for a new ID and four for a
collision, without its logging. Like that, it neither validates, merges nor stores the records.
It prints the seconds that the assignment alone took, and each record's ID and collision value.
"""

import hashlib
import json
import re
import sys
import time
from pathlib import Path

from pymongo import MongoClient

from n3c_assets.biomarkers.identity import BEFORE_FIRST_ID, successor

ID = "biomarker_canonical_id"


def canonical_id_for(record, canonical):
    texts = (
        re.sub("[^A-Za-z0-9]", "", component[field]).lower()
        for component in record["biomarker_component"]
        for field in ("biomarker", "assessed_biomarker_entity_id")
    )
    core = "_".join(sorted(texts))
    by_hash = {"hash_value": hashlib.sha256(core.encode()).hexdigest()}
    if canonical.find_one(by_hash, ["_id"]):
        return canonical.find_one(by_hash)[ID]
    greatest = canonical.find_one(sort=[(ID, -1)])
    given = successor(greatest[ID] if greatest else BEFORE_FIRST_ID)
    canonical.insert_one(by_hash | {ID: given, "core_values_str": core})
    return given


def second_level_id_for(key, canonical_id, second):
    by_id = {ID: canonical_id}
    if not second.find_one(by_id, ["_id"]):
        values = {"curr_index": 1, "existing_entries": [{key: f"{canonical_id}-1"}]}
        second.insert_one(by_id | {"values": values})
        return f"{canonical_id}-1", 0
    values = second.find_one(by_id)["values"]
    for entry in values["existing_entries"]:
        if key in entry:
            return entry[key], 1
    given = f"{canonical_id}-{values['curr_index'] + 1}"
    change = {"$inc": {"values.curr_index": 1}, "$push": {"values.existing_entries": {key: given}}}
    second.update_one(by_id, change)
    return given, 0


def main(url, path):
    records = json.loads(Path(path).read_bytes())
    database = MongoClient(url).baseline
    canonical, second = database.canonical, database.second
    for collection, field in ((canonical, "hash_value"), (canonical, ID), (second, ID)):
        collection.create_index(field, unique=True)
    start, cpu = time.perf_counter(), time.process_time()
    answers = [
        second_level_id_for(each["condition"]["id"], canonical_id_for(each, canonical), second)
        for each in records
    ]
    spent = {"wall": time.perf_counter() - start, "cpu": time.process_time() - cpu}
    print(json.dumps(spent | {"answers": answers}))


if __name__ == "__main__":
    main(*sys.argv[1:])

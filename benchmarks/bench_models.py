"""`n3c vocab load`, and `n3c ingest` of each source model, beside their floors."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.athena import athena_zip
from benchmarks.submissions import CACHE, time_floor
from benchmarks.timing import report, timed_n3c
from n3c_assets.clinical.cdm import Cdm
from n3c_assets.synthetic.clinical import write_submission

_ROWS_PER_PERSON = 66
_RARE_CODES = 20_000
_FACTS = """SELECT count(*) AS rows, sum(concept_id)::VARCHAR AS concepts FROM (
    SELECT condition_concept_id AS concept_id FROM lds.condition_occurrence
    UNION ALL SELECT drug_concept_id FROM lds.drug_era
    UNION ALL SELECT measurement_concept_id FROM lds.measurement)"""


def submission(cdm, rows):
    folder = CACHE / f"models-{cdm}-{rows}"
    if not (folder / "complete").exists():
        persons = round(rows / _ROWS_PER_PERSON)
        write_submission(cdm, cdm, persons, 1, folder, rare_codes=_RARE_CODES)
        (folder / "complete").touch()
    return next(folder.glob("*.zip"))


def measure(home, vocabulary, archives):
    timed_n3c("init", home)
    floor = time_floor(vocabulary)
    report("vocabulary: floor", floor)
    report("n3c vocab load", timed_n3c("-C", home, "vocab", "load", vocabulary), floor, "target 2")
    answers = []
    for cdm, archive in archives.items():
        timed_n3c("-C", home, "site", "add", cdm, "--cdm", cdm)
        floor = time_floor(archive)
        report(f"{cdm}: floor", floor)
        ingest = timed_n3c("-C", home, "ingest", archive, "--site", cdm)
        report(f"{cdm}: n3c ingest", ingest, floor, "target 5, in 6 GB")
        [pooled] = json.loads(timed_n3c("-C", home, "sql", "--format", "json", _FACTS).output)
        answers.append((pooled["rows"], int(pooled["concepts"])))
        # Every model holds the same population, so each adds the same facts to the pool.
        assert answers[-1] == tuple(len(answers) * figure for figure in answers[0]) > (0, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--concepts", type=int, default=6_500_000)
    parser.add_argument("--cdm", type=Cdm, nargs="+", default=list(Cdm))
    options = parser.parse_args()
    archives = {cdm: submission(cdm, options.rows) for cdm in options.cdm}
    vocabulary = athena_zip(archives[options.cdm[0]].parent / "vocabulary", options.concepts)
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder) / "project", vocabulary, archives)


if __name__ == "__main__":
    main()

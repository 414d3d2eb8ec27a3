"""`n3c ingest` beside the floor, on two shapes of OMOP data."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.submissions import SYNTHEA, synthea_zip, synthetic_zip, time_floor
from benchmarks.timing import report, timed_n3c

_COUNTS = """SELECT count(*) AS rows, count(DISTINCT measurement_id) AS keys,
    count(person.person_id) AS linked FROM lds.measurement LEFT JOIN lds.person USING (person_id)"""


def measure(label, archive, vocabulary):
    floor = time_floor(archive)
    report(f"{label}: floor", floor)
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder) / "project"
        timed_n3c("init", home)
        timed_n3c("-C", home, "site", "add", "bench", "--cdm", "omop")
        timed_n3c("-C", home, "vocab", "load", vocabulary)
        ingest = timed_n3c("-C", home, "ingest", archive, "--site", "bench")
        report(f"{label}: n3c ingest", ingest, floor, "target 4")
        [found] = json.loads(timed_n3c("-C", home, "sql", "--format", "json", _COUNTS).output)
        assert found["rows"] == found["keys"] == found["linked"] > 0
        assert f"measurement: {found['rows']:,} in, {found['rows']:,} out" in ingest.output


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_100_000)
    parser.add_argument("--shape", choices=["synthea", "synthetic"])
    options = parser.parse_args()
    report("n3c --help", timed_n3c("--help"), target="target 0.3 s")
    if options.shape != "synthetic" and SYNTHEA.exists():
        measure("Synthea copies", synthea_zip(options.rows), SYNTHEA)
    if options.shape != "synthea":
        archive = synthetic_zip(options.rows)
        measure("n3c synth", archive, archive.parent / "vocabulary")


if __name__ == "__main__":
    main()

"""`n3c check` on Parquet and on a zip, beside the floor and one query per check."""

import argparse
import json
import sys
import tempfile
import zipfile
from pathlib import Path

import duckdb

from benchmarks.submissions import CACHE, SYNTHEA, synthea_zip, synthetic_zip, time_floor
from benchmarks.timing import report, timed, timed_n3c


def as_parquet(archive):
    """The zip's tables as the floor writes them."""
    folder = archive.with_suffix(".parquet")
    if not (folder / "CONCEPT.parquet").exists():
        folder.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(archive) as opened:
            opened.extractall(scratch)
            files = [*Path(scratch).rglob("*.csv"), *archive.parent.glob("vocabulary/*.csv")]
            for file in sorted(files, key=lambda file: file.stem == "CONCEPT"):
                duckdb.execute(f"COPY (FROM read_csv('{file}')) TO '{folder / file.stem}.parquet'")
    return folder


def large_vocabulary(own, concepts):
    """The concepts in the folder `own` among invented ones, each with eight ancestors."""
    folder = CACHE / f"vocabulary-{own.stem}-{concepts}"
    if not (folder / "CONCEPT.parquet").exists():
        folder.mkdir(exist_ok=True)
        invented = f"(SELECT range * 5 + 1 AS id FROM range({concepts}))"
        duckdb.execute(
            f"""COPY (SELECT (hash(id, step) % {5 * concepts})::BIGINT AS ancestor_concept_id,
                    id AS descendant_concept_id FROM {invented}, range(8) AS steps (step))
                TO '{folder}/CONCEPT_ANCESTOR.parquet';
            COPY (SELECT concept_id, domain_id, concept_class_id, standard_concept, invalid_reason
                FROM '{own}/CONCEPT.parquet' UNION ALL
                SELECT id, 'Drug', 'Clinical Drug', 'S', NULL FROM {invented}
                WHERE id NOT IN (SELECT concept_id FROM '{own}/CONCEPT.parquet'))
                TO '{folder}/CONCEPT.parquet'"""
        )
    return folder


def check(*arguments):
    with tempfile.TemporaryDirectory() as out:
        timing = timed_n3c("check", *arguments, "--out", out)
        results = json.loads((Path(out) / "dq-result.json").read_bytes())["CheckResults"]
    counted = (row for row in results if "numViolatedRows" in row)
    return timing, {r["checkId"]: [r["numViolatedRows"], r["numDenominatorRows"]] for r in counted}


def measure(label, archive, version, vocabulary, options):
    parquet = as_parquet(archive)
    floor = time_floor(archive)
    report(f"{label}: floor", floor)
    timing, counts = check(parquet)
    report(f"{label}: n3c check, Parquet", timing, floor, "target 0.45")
    timing, from_zip = check(archive, *(["--vocab", vocabulary] if vocabulary else []))
    report(f"{label}: n3c check, zip", timing, floor, "target 1.5")
    assert from_zip == counts
    assert any(violated for violated, _ in counts.values())
    if not options.quick:
        baseline = timed(sys.executable, "-m", "benchmarks.query_per_check", parquet, version)
        report(f"{label}: one query per check, Parquet", baseline, floor)
        assert json.loads(baseline.output) == counts
        timing, _ = check(parquet, "--vocab", large_vocabulary(parquet, options.concepts))
        report(f"{label}: with {options.concepts:,} concepts", timing, floor, "target 4 GB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_100_000)
    parser.add_argument("--concepts", type=int, default=10_000_000)
    parser.add_argument("--shape", choices=["synthea", "synthetic"])
    parser.add_argument("--quick", action="store_true", help="only the floor and n3c check")
    options = parser.parse_args()
    if options.shape != "synthetic" and SYNTHEA.exists():
        report("n3c check, 25,252 rows", check(SYNTHEA)[0], target="target 2 s")
        measure("Synthea copies", synthea_zip(options.rows), "5.4", None, options)
    if options.shape != "synthea":
        archive = synthetic_zip(options.rows)
        measure("n3c synth", archive, "5.3", archive.parent / "vocabulary", options)


if __name__ == "__main__":
    main()

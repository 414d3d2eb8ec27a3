"""`n3c biomarkers assign` on both stores, beside a record-at-a-time baseline on MongoDB."""

import argparse
import json
import sys
import tempfile
from itertools import islice
from pathlib import Path

import orjson
import psutil

from benchmarks.timing import report, timed, timed_n3c
from n3c_assets.core.project import Project
from n3c_assets.synthetic.biomarkers import many_records, write_json
from n3c_assets_tests.servers.mongodb import mongodb_server

_TOTALS = """SELECT count(*) AS ids, count(DISTINCT biomarker_id) AS distinct_ids,
    count(DISTINCT biomarker_canonical_id) AS canonical_ids FROM biomarkers.ids"""


def write_records(path, count):
    """Returns the totals that the store must end up with."""
    pairs = set()

    def noted(record):
        pairs.add((record["biomarker_component"][0]["biomarker"], record["condition"]["id"]))
        return record

    write_json(path, map(noted, many_records(count)))
    canonical_ids = len({text for text, _ in pairs})
    return [{"ids": len(pairs), "distinct_ids": len(pairs), "canonical_ids": canonical_ids}]


def first_answers(path, count):
    with path.open("rb") as file:
        records = (orjson.loads(line.rstrip(b",\n")) for line in islice(file, 1, count + 1))
        return [[each["biomarker_id"], min(each["collision"], 1)] for each in records]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, nargs="+", default=[200_000])
    parser.add_argument("--sample", type=int, default=5000, help="records for the baseline")
    parser.add_argument("--store", choices=["mongodb", "embedded"])
    options = parser.parse_args()
    for count in options.records:
        with tempfile.TemporaryDirectory() as folder, mongodb_server() as server:
            measure(Path(folder), server, count, min(count, options.sample), options.store)


def measure(folder, server, count, sampled, only):
    url, mongod = server.url, psutil.Process(server.process.pid)
    totals = write_records(path := folder / "records.json", count)
    sample = write_json(folder / "sample.json", many_records(sampled))
    ran = timed(sys.executable, "-m", "benchmarks.biomarkers_baseline", url, sample)
    found = json.loads(ran.output)
    baseline = ran._replace(
        wall=found["wall"] * count / sampled, cpu=found["cpu"] * count / sampled
    )
    print(f"{count:,} records, {path.stat().st_size / 1e6:,.0f} MB")
    report(f"baseline, scaled from {sampled:,} records", baseline)
    for store, settings in {"mongodb": {"mongodb_url": url}, "embedded": {}}.items():
        if only in (None, store):
            home = Project.create(folder / store, {"biomarkers": settings}).home
            before = sum(mongod.cpu_times())
            timing = timed_n3c("-C", home, "biomarkers", "assign", path, "--out", home / "out")
            speed = f"{baseline.wall / timing.wall:.1f} times faster, target 25"
            report(f"n3c biomarkers assign, {store}", timing, baseline, speed)
            if settings:
                used = sum(mongod.cpu_times()) - before
                print(f"  and mongod: cpu {used:.2f} s, {mongod.memory_info().rss / 1e9:.2f} GB")
            assert first_answers(home / "out/records.json", sampled) == found["answers"]
            stored = timed_n3c("-C", home, "sql", "--format", "json", _TOTALS)
            assert json.loads(stored.output) == totals


if __name__ == "__main__":
    main()

"""`n3c index build` on Tube's two test sets, and beside PySpark on a generated graph."""

import argparse
import sys
import tempfile
from pathlib import Path

import duckdb

from benchmarks.timing import report, timed, timed_n3c
from n3c_assets.core.project import Project
from n3c_assets.synthetic.search import write_commons

GEN3 = Path(__file__).parents[2] / "shared" / "data" / "gen3"
_TUBE_SECONDS = {"midrc": 47, "jcoin": 30}


def time_build(data, *destination):
    inputs = ["--dictionary", data / "schema.json", "--source", data / "tables"]
    return timed_n3c("index", "build", data / "etlMapping.yaml", *inputs, *destination)


def generated_commons(folder, roots):
    with Project.temporary() as project:
        write_commons(project, folder, roots)
    return folder


def measure_real(name, out):
    timing = time_build(GEN3 / name, "--out", out)
    report(f"{name} (Tube: {_TUBE_SECONDS[name]} s)", timing, target="target 1.5 s, 0.4 GB")
    for expected in (GEN3 / name / "expected").glob("*.ndjson"):
        built = (out / expected.name).read_bytes()
        assert len(built.splitlines()) == len(expected.read_bytes().splitlines())


def check_equal(ours, theirs):
    """Every field of every document, whatever their order."""
    with duckdb.connect() as connection:
        described = connection.sql(f"DESCRIBE FROM read_ndjson('{ours}')").fetchall()
        columns = {name: kind for name, kind, *_ in described}
        digest = "SELECT count(*), sum(hash(d)) FROM read_ndjson(?, columns = ?) d"
        digests = [connection.execute(digest, [str(p), columns]).fetchall() for p in (ours, theirs)]
    assert digests[0] == digests[1], digests


def measure_generated(roots, folder):
    data = generated_commons(folder / "commons", roots)
    ours = time_build(data, "--out", folder / "ours")
    spark = timed(sys.executable, "-m", "benchmarks.spark_commons", data / "tables", folder)
    report(f"{roots:,} roots: PySpark", spark)
    report(f"{roots:,} roots: n3c index build", ours, spark, "target 0.2, 4 GB")
    for index in ("commons_subject", "commons_file"):
        check_equal(folder / "ours" / f"{index}.ndjson", folder / index / "*.json")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--roots", type=int, default=1_000_000, help="each has 10 records below it")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in _TUBE_SECONDS if GEN3.exists() else ():
            measure_real(name, Path(folder) / name)
        measure_generated(options.roots, Path(folder))


if __name__ == "__main__":
    main()

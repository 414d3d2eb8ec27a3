"""`n3c entrez flatten` beside Biopython, `clean` beside one read, and a whole harvest."""

import argparse
import csv
import json
import os
import random
import re
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.timing import report, timed, timed_n3c
from n3c_assets.synthetic.entrez import document, sra_summary
from n3c_assets_tests.servers.eutils import KEY, eutils_server

RECORDED = Path(__file__).parents[2] / "shared/data/entrez"
# Biopython has this DTD on disk, and needs it to be named.
_PROLOG = (
    '<?xml version="1.0" encoding="UTF-8" ?>\n<!DOCTYPE eSummaryResult PUBLIC '
    '"-//NLM//DTD esummary v1 20041029//EN" "esummary-v1.dtd">\n<eSummaryResult>\n'
)
_BIOPYTHON = """import sys, Bio.Entrez.Parser
del Bio.Entrez.Parser.urlopen  # so that it cannot fetch a DTD
print(len(Bio.Entrez.read(open(sys.argv[1], "rb"))))"""
_ONE_READ = """import sys, duckdb
duckdb.read_csv(sys.argv[1], all_varchar=True).to_parquet(sys.argv[1] + ".parquet")"""
_COUNTS = """SELECT count(DISTINCT experiment_acc) AS experiments,
    (SELECT count(*) FROM entrez.all__sra__runs) AS runs,
    (SELECT count(*) FROM entrez.all__sra__clean) AS cleaned FROM entrez.all__sra"""


def flatten(folder, records):
    with (path := folder / "summaries.xml").open("w") as file:
        file.write(_PROLOG)
        file.writelines(f"{sra_summary(uid)}\n" for uid in range(100, 100 + records))
        file.write("</eSummaryResult>\n")
    peer = timed(sys.executable, "-c", _BIOPYTHON, path)
    report(f"Bio.Entrez.read, {records:,} envelopes", peer)
    ours = timed_n3c("entrez", "flatten", path, "--out", folder / "flat")
    report(f"flatten, {records / ours.wall:,.0f} a second", ours, peer, "target 1.5")
    main = pq.read_table(folder / "flat/main.parquet")
    assert int(peer.output) == len(main["experiment_acc"].unique()) == records
    assert not any(column.null_count for column in main.columns)
    assert pq.read_metadata(folder / "flat/runs.parquet").num_rows == records + -(-records // 10)


def packages(folder, records):
    """Real sra records in full, which have many shapes, repeated under new accessions."""
    xml = (RECORDED / "sra/efetch_full_87_experiments.xml").read_text()
    real = re.findall("<EXPERIMENT_PACKAGE>.*?</EXPERIMENT_PACKAGE>", xml, re.DOTALL)
    renamed = (real[n % len(real)].replace("SRX", f"SRX{n}0") for n in range(records))
    (path := folder / "full.xml").write_text(document("EXPERIMENT_PACKAGE_SET", renamed))
    ours = timed_n3c("entrez", "flatten", path, "--out", folder / "flat")
    report(f"flatten {records:,} full packages, {records / ours.wall:,.0f} a second", ours)
    main = pq.read_table(folder / "flat/main.parquet")
    assert len(main["experiment_accession"].unique()) == records


def _wide_table(rows):
    """Rows drawn from the dense columns of a real run table, twice side by side."""
    with (RECORDED / "tables/pseudomonas_run_table.csv").open(newline="") as file:
        header, *real = csv.reader(file)
    dense = [n for n in range(1, len(header)) if sum(r[n] not in ("", "NA") for r in real) > 150]
    draw, real = random.Random(0), [[row[n] for n in dense] for row in real]
    yield [f"{header[n]}_{side}" for side in "ab" for n in dense][:100]
    for _ in range(rows):
        yield (draw.choice(real) + draw.choice(real))[:100]


def clean(folder, rows):
    with (path := folder / "wide.tsv").open("w", newline="") as file:
        csv.writer(file, delimiter="\t").writerows(_wide_table(rows))
    floor = timed(sys.executable, "-c", _ONE_READ, path)
    report(f"TSV to Parquet, {rows:,} x 100", floor)
    ours = timed_n3c("entrez", "clean", path, "--out", folder / "clean")
    report("clean", ours, floor, "target 2.5 s for 100,000")
    restore = timed_n3c("entrez", "restore", folder / "clean", "--out", folder / "back.tsv")
    report("restore", restore, floor)
    assert (folder / "back.tsv").read_bytes() == path.read_bytes()


def harvest(folder, records):
    home = folder / "project"
    timed_n3c("init", home)
    with eutils_server(latency=0.5, uids={"sra": range(100, 100 + records)}) as eutils:
        local = os.environ | {"N3C_ENTREZ__BASE_URL": eutils.url, "N3C_NCBI_API_KEY": KEY}
        command = ("-C", home, "entrez", "harvest", "--db", "sra", "all", "--name", "all")
        first = timed_n3c(*command, env=local)
        report(f"harvest, flatten, clean {records:,}", first, target="target 600 s for 3 million")
        print(f"{len(eutils.calls):,} calls, {eutils.throttled} over the rate limit")
        report("the same again, with nothing new", timed_n3c(*command, env=local))
        assert len(eutils.fetched("sra")) == records
    [found] = json.loads(timed_n3c("-C", home, "sql", "--format", "json", _COUNTS).output)
    assert list(found.values()) == [records, records + -(-records // 10), records]
    report("merge and rank", timed_n3c("-C", home, "entrez", "rank"))
    assert (
        sum(pq.read_table(home / "reports/entrez/main.parquet")["samples"].to_pylist()) == records
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flatten", type=int, default=100_000, help="summaries; 0 skips")
    parser.add_argument("--packages", type=int, default=20_000 * RECORDED.exists(), help="records")
    parser.add_argument("--clean", type=int, default=100_000 * RECORDED.exists(), help="rows")
    parser.add_argument("--harvest", type=int, default=300_000, help="records")
    options = parser.parse_args()
    for measure in (flatten, packages, clean, harvest):
        if size := getattr(options, measure.__name__):
            with tempfile.TemporaryDirectory() as folder:
                measure(Path(folder), size)


if __name__ == "__main__":
    main()

"""`n3c ace import` beside a loop that only splits lines into tokens; then small patches."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import report, timed, timed_n3c
from n3c_assets.synthetic.acedb import write_dump, write_models

_BASELINE = r"""
import pathlib, re, sys
split = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"|\S+').findall
for path in pathlib.Path(sys.argv[1]).iterdir():
    for line in path.open():
        split(line)
"""
_PATCHES = 200
_ANSWER = """SELECT count(*) AS genes, count(public_name) AS named,
    count(*) FILTER (public_name = 'patched-1') AS patched FROM ace.gene"""


def measure(folder, megabytes):
    dump, home = folder / "dump", folder / "project"
    genes = write_dump(dump, megabytes * 1_000_000)
    models = write_models(folder / "models.wrm")
    timed_n3c("init", home, stderr=subprocess.DEVNULL)
    baseline = timed(sys.executable, "-c", _BASELINE, dump)
    report(f"{megabytes} MB: one regular expression", baseline)
    imported = timed_n3c("-C", home, "ace", "import", dump, "--models", models)
    speed = f"target 4; {megabytes / imported.wall:.1f} MB/s, target 10"
    report(f"{megabytes} MB: n3c ace import", imported, baseline, speed)
    print(*imported.output.splitlines()[-2:], sep="\n")
    assert "quarantined" not in imported.output
    (folder / "patch.ace").write_text('Gene : "WBGene00000007"\nPublic_name "patched-1"\n')
    patched = timed_n3c("-C", home, "ace", "patch", folder / "patch.ace")
    report(f"{megabytes} MB: one-line patch", patched, target="target 2 s")
    (folder / "patches").mkdir()
    for number in range(1, _PATCHES + 1):
        text = f'Gene : "WBGene{number:08}"\nAllele "__ALLOCATE__new"\n'
        (folder / "patches" / f"{number}.ace").write_text(text)
    patched = timed_n3c("-C", home, "ace", "patch", folder / "patches")
    report(f"{megabytes} MB: {_PATCHES} patches in one call", patched)
    assert patched.output.count("Minted") == _PATCHES
    [found] = json.loads(timed_n3c("-C", home, "sql", "--format", "json", _ANSWER).output)
    assert found == {"genes": genes, "named": genes, "patched": 1}
    timed_n3c("-C", home, "ace", "qa")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[100, 1000])
    for megabytes in parser.parse_args().megabytes:
        with tempfile.TemporaryDirectory() as folder:
            measure(Path(folder), megabytes)


if __name__ == "__main__":
    main()

"""One site's update in a release of one site and of many, and what withdrawals and exports cost."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from benchmarks.timing import report, timed_n3c
from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.pipeline import ingest
from n3c_assets.clinical.sites import add_site
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.core.project import Project
from n3c_assets.synthetic.clinical import write_submission

_PERSONS = "SELECT count(*) AS persons FROM lds.person"


def add_copies(project, sites):
    """Further sites whose manifests are the first one's. Publishing reads no site's rows."""
    lake = project.lake
    names = [*lake.names("site_1__"), "quality/site_1", "quarantine/site_1"]
    for number in range(2, sites + 1):
        add_site(project, f"copy{number}", Cdm.OMOP)
        for name, dataset in lake.currents(names).items():
            lake.publish(name.replace("site_1", f"site_{number}"), dataset)


def persons_released(project):
    output = timed_n3c("-C", project.home, "sql", "--format", "json", _PERSONS).output
    return json.loads(output)[0]["persons"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=100)
    parser.add_argument("--persons", type=int, default=300, help="of each site")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        first, *updates = (
            write_submission("bench", Cdm.OMOP, options.persons + n, 1, folder / str(n))
            for n in range(options.repeats + 2)
        )
        one = Project.create(folder / "one", {"releases": {"date_shifted": True}})
        add_site(one, "bench", Cdm.OMOP)
        load_vocabulary(one, first.parent / "vocabulary")
        ingest(one, "bench", first)
        many = Project.open(shutil.copytree(one.home, folder / "many"))
        add_copies(many, options.sites)

        def update(project, path):
            return timed_n3c("-C", project.home, "ingest", path, "--site", "bench")

        # The first run creates the Dagster instance and the other sites' pages.
        rounds = [(update(one, path), update(many, path)) for path in updates][1:]
        alone, among = (min(timings) for timings in zip(*rounds, strict=True))
        report("An update, 1 site", alone)
        more = f"{among.wall - alone.wall:+.2f} s, target under 2 s"
        report(f"An update, {options.sites} sites", among, alone, more)
        everyone = options.sites * options.persons + len(updates)
        assert persons_released(many) == everyone

        for label, command in {
            "release export": ["release", "export", "safe_harbor", "--out", folder / "export"],
            "person withdraw": ["person", "withdraw", "1", "--site", "bench"],
            "release prune": ["release", "prune", "--keep", "1", "--yes"],
        }.items():
            report(f"n3c {label}, {options.sites} sites", timed_n3c("-C", many.home, *command))
        assert persons_released(many) == everyone - 1


if __name__ == "__main__":
    main()

"""A sensor tick, `n3c status` and a release with 1,024 small sites, on a local lake and on S3."""

import argparse
import json
import logging
import os
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import report, timed, timed_n3c
from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.pipeline import ingest
from n3c_assets.clinical.sites import add_site, update_sites
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.core.project import Project
from n3c_assets.synthetic.clinical import write_submission
from n3c_assets_tests.servers.seaweedfs import S3_ENVIRONMENT, s3_server
from n3c_assets_tests.servers.sftp import sftp_server

_PERSONS = 50
_TARGET = "target 10 s"
_PUBLISH = """import sys
from n3c_assets.clinical.releases.publishing import publish_release
from n3c_assets.core.project import Project
publish_release(Project.open(sys.argv[1]))"""


def populate(project, inputs, count):
    """Ingest one site, and give the others copies of the manifests that others read."""
    archive = write_submission("s0", Cdm.OMOP, _PERSONS, 1, inputs)
    load_vocabulary(project, inputs / "vocabulary")
    first = add_site(project, "s0", "omop", partner_id=0)
    ingest(project, "s0", archive)
    sites = [
        first.model_copy(update={"id": n, "abbreviation": f"s{n}", "folder": f"s{n}"})
        for n in range(count)
    ]
    update_sites(project, lambda _: sites)
    store, own = (
        project.lake.store,
        re.compile(r"site_0(?=__raw_zips|__verdicts|__released|\.json)"),
    )
    keys = [entry.key for entry in store.entries("current/") if own.search(entry.key)]
    manifests = {key: store.read(key).data for key in keys}
    for site in sites[1:]:
        for key, data in manifests.items():
            renamed = data.replace(b'"name":"site_0', b'"name":"site_%d' % site.id)
            store.swap(own.sub(f"site_{site.id}", key), None, renamed)

    return sites


def ticks(home):
    """Print the seconds, runs and CPU of a tick that finds every zip, and one that takes them."""
    import dagster as dg

    from n3c_assets.orchestration.build import build_definitions
    from n3c_assets.orchestration.running import project_instance

    definitions, cursor, results = build_definitions(home), None, []
    sensor = definitions.get_repository_def().get_sensor_def("site_uploads")
    with project_instance(Project.open(home)) as instance:
        for _ in range(2):
            start, spent = time.perf_counter(), time.process_time()
            with dg.build_sensor_context(
                cursor=cursor,
                instance_ref=instance.get_ref(),
                definitions=definitions,
                resources=definitions.resources,
            ) as context:
                tick = sensor.evaluate_tick(context)
            wall, cpu = time.perf_counter() - start, time.process_time() - spent
            results.append((wall, len(tick.run_requests), cpu))
            cursor = tick.cursor
            for request in tick.dynamic_partitions_requests:
                instance.add_dynamic_partitions(request.partitions_def_name, request.partition_keys)
    print(json.dumps(results))


def measure(label, folder, lake, count):
    with sftp_server(folder / "sftp") as sftp:
        drop = sftp.drop_settings | {"settle_seconds": 0, "timeout_seconds": 60}
        project = Project.create(folder / "project", {"lake": lake, "drop": drop})
        for site in populate(project, folder / "first", count):
            (sftp.root / site.incoming).mkdir(parents=True)
            (sftp.root / site.incoming / f"{site.abbreviation}_omop_20240101.zip").touch()
        command = [sys.executable, "-m", "benchmarks.bench_sites", "--ticks", project.home]
        ticked = timed(*command)
        found, taken = json.loads(ticked.output)
        assert (found[1], taken[1]) == (0, count)
        for name, (wall, _, cpu) in (("tick that lists", found), ("tick that starts all", taken)):
            report(f"{label}: {name}", ticked._replace(wall=wall, cpu=cpu), target=_TARGET)
        published = timed(sys.executable, "-c", _PUBLISH, project.home)
        assert project.lake.current("lds").tables["person"].rows == _PERSONS * count
        report(f"{label}: publishing a release", published, target=_TARGET)
        status = timed_n3c("-C", project.home, "status")
        assert len(re.findall(r"^\W*s\d+ .* released", status.output, re.MULTILINE)) == count
        report(f"{label}: n3c status", status, target=_TARGET)
        archive = write_submission("s0", Cdm.OMOP, _PERSONS + 1, 1, folder / "second")
        later = shutil.move(archive, archive.with_stem(f"{archive.stem}_2"))
        release = timed_n3c("-C", project.home, "ingest", later, "--site", "s0")
        assert project.lake.current("lds").tables["person"].rows == _PERSONS * count + 1
        report(f"{label}: n3c ingest, with the release", release)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=1024)
    parser.add_argument("--lake", choices=["folder", "s3"])
    parser.add_argument("--ticks", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.ticks:
        ticks(options.ticks)
        return
    # The sFTP server would complain each time that a tick hangs up.
    logging.getLogger("asyncio").setLevel(logging.ERROR)
    os.environ.update(S3_ENVIRONMENT)
    with tempfile.TemporaryDirectory() as name:
        if options.lake != "s3":
            measure("local lake", Path(name) / "local", {}, options.sites)
        if options.lake != "folder":
            with s3_server() as s3:
                measure("S3", Path(name) / "s3", s3.new_lake(), options.sites)


if __name__ == "__main__":
    main()

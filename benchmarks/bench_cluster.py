"""`n3c ingest` on one and on two single-core Dask workers, beside the local run on both cores."""

import argparse
import json
import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from benchmarks.submissions import synthetic_zip
from benchmarks.timing import Timing, report, timed_n3c
from n3c_assets.clinical.sites import add_site
from n3c_assets.clinical.vocabulary import load_vocabulary
from n3c_assets.core.project import Project
from n3c_assets_tests.servers.dask import dask_cluster
from n3c_assets_tests.servers.seaweedfs import S3_ENVIRONMENT, s3_server

_CHECKSUM = " UNION ALL ".join(
    f"SELECT count(*) AS rows, sum(hash(t))::VARCHAR AS checksum FROM {schema}.{table} AS t"
    for schema in ("lds", "safe_harbor")
    for table in ("person", "visit_occurrence", "measurement")
)


def ingest_all(home, settings, archives, servers=()):
    """Ingest the sites side by side, as the daemon would. CPU and memory include the servers."""
    project = Project.create(home, settings)
    if (local := home.with_name("local")) != home:
        shutil.copytree(local / "secrets", home / "secrets", dirs_exist_ok=True)
    load_vocabulary(project, next(iter(archives.values())).parent / "vocabulary")
    for site in archives:
        add_site(project, site, "omop")
    servers = [psutil.Process(server.pid) for server in servers]

    def server_seconds():
        return sum(sum(server.cpu_times()[:2]) for server in servers)

    def ingest(site):
        return timed_n3c("-C", home, "ingest", archives[site], "--site", site)

    start, spent = time.perf_counter(), server_seconds()
    with ThreadPoolExecutor(len(archives)) as pool:
        runs = list(pool.map(ingest, archives))
    wall = time.perf_counter() - start
    cpu = sum(run.cpu for run in runs) + server_seconds() - spent
    memory = sum(run.peak_gb for run in runs) + sum(s.memory_info().rss for s in servers) / 1e9
    answer = json.loads(timed_n3c("-C", home, "sql", "--format", "json", _CHECKSUM).output)
    assert all(table["rows"] for table in answer)
    return Timing(wall, cpu, memory, sorted(map(str, answer)))


def add_single_core_worker(cluster):
    core = sorted(os.sched_getaffinity(0))[len(cluster.workers)]
    [worker] = cluster.add_workers(1)
    for thread in psutil.Process(worker.process.pid).threads():
        os.sched_setaffinity(thread.id, {core})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="for each site")
    parser.add_argument("--sites", type=int, default=2)
    parser.add_argument("--lake", choices=["s3", "folder"], default="s3")
    options = parser.parse_args()
    os.environ.update(S3_ENVIRONMENT)
    sites = [f"bench{number or ''}" for number in range(options.sites)]
    archives = {site: synthetic_zip(options.rows, site=site) for site in sites}
    with tempfile.TemporaryDirectory() as name, s3_server() as s3, dask_cluster(0) as cluster:
        local = ingest_all(Path(name) / "local", {}, archives)
        report("local, both cores", local)
        timings = []
        for workers in (1, 2):
            add_single_core_worker(cluster)
            lake = s3.new_lake() if options.lake == "s3" else {}
            servers = [s3.process, cluster.scheduler, *(w.process for w in cluster.workers)]
            settings = {"lake": lake, "cluster": cluster.settings}
            timings.append(ingest_all(Path(name) / str(workers), settings, archives, servers))
            assert timings[-1].output == local.output
            target = "target 1.4" if workers == 2 else ""
            report(f"workers: {workers}, lake: {options.lake}", timings[-1], local, target)
    one, two = timings
    print(f"Two workers are {one.wall / two.wall:.2f} times as fast as one; target 1.7")
    print(f"Rows per second and worker: {options.rows * options.sites / two.wall / 2:,.0f}")


if __name__ == "__main__":
    main()

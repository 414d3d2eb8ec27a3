"""Loading documents into OpenSearch, beside `elasticsearch.helpers.bulk` on the same server."""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import httpx
import psutil
from elastic_transport import ObjectApiResponse
from elasticsearch import Elasticsearch, helpers

from benchmarks.bench_search import generated_commons
from n3c_assets.core.project import Project
from n3c_assets.search.catalogue import Recipe
from n3c_assets.search.documents import build_files
from n3c_assets.search.server.client import Server
from n3c_assets.search.server.publishing import publish
from n3c_assets.search.sources.opening import Commons, open_source
from n3c_assets_tests.servers.opensearch import opensearch_server


class PlainClient(Elasticsearch):
    """Elastic's client without its media types and product check, which OpenSearch fails."""

    def perform_request(self, method, path, *, body=None, **_):
        headers = {"content-type": "application/x-ndjson", "accept": "application/json"}
        meta, reply = self.transport.perform_request(
            method, path, body=body, headers=headers, request_timeout=120
        )
        return ObjectApiResponse(body=reply, meta=meta)


def load_with_helper(url, index):
    def actions():
        for path in index.files():
            with path.open("rb") as lines:
                yield from ({"_index": "baseline", "_source": json.loads(line)} for line in lines)

    httpx.put(f"{url}/baseline", json=index.schema.body).raise_for_status()
    helpers.bulk(PlainClient(url), actions())
    httpx.post(f"{url}/baseline/_refresh", timeout=120).raise_for_status()
    return "baseline"


def load_with_ours(url, index):
    with Project.temporary() as project, closing(Server(project, url)) as server:
        publish(server, [index], "benchmark", datetime.now(UTC))
    return index.name


def seconds_to_load(load, server, index):
    """Wall time, our CPU and the server's, from creating the index until it can be searched."""
    url, java = server.url, psutil.Process(server.process.pid)

    def clocks():
        return time.perf_counter(), time.process_time(), sum(java.cpu_times()[:2])

    start = clocks()
    name = load(url, index)
    seconds = [after - before for before, after in zip(start, clocks(), strict=True)]
    assert httpx.get(f"{url}/{name}/_count").json()["count"] == index.documents
    httpx.delete(f"{url}/_all", timeout=120).raise_for_status()
    return seconds


def measure(server, index, rounds):
    # The first round warms the server's JIT compiler, and is not counted.
    _, *timings = [
        [seconds_to_load(load, server, index) for load in (load_with_helper, load_with_ours)]
        for _ in range(rounds + 1)
    ]
    helper, ours = map(statistics.median_low, zip(*timings, strict=True))
    print(f"{index.name}, {index.documents:,} documents")
    for label, (wall, client, java) in (("helpers.bulk", helper), ("ours", ours)):
        print(f"  {label:14} {wall:6.2f} s  client cpu {client:6.2f} s  server cpu {java:6.2f} s")
    print(f"  {helper[0] / ours[0]:.2f} times faster, target 2.5", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--roots", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Project.temporary() as project:
        folder = generated_commons(Path(name), options.roots)
        mapping = folder / "etlMapping.yaml"
        commons = Commons(mapping, str(folder / "schema.json"), str(folder / "tables"))
        with open_source(project, Recipe.of_file(mapping).read(), commons) as source:
            indices, _ = build_files(project, source, folder)
        with opensearch_server(heavy_use=True) as server:
            for index in reversed(indices):
                measure(server, index, options.rounds)


if __name__ == "__main__":
    main()

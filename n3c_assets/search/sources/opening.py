"""Opening a mapping's source: telling whether it has changed, and compiling against it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from n3c_assets.core.engine import Connection
from n3c_assets.core.errors import InputError
from n3c_assets.core.fingerprints import fingerprint
from n3c_assets.core.lake import Dataset
from n3c_assets.core.project import Project
from n3c_assets.search.compiler.feeds import WHOLE, Share
from n3c_assets.search.compiler.indices import Plan, compile_mapping
from n3c_assets.search.graph import Graph
from n3c_assets.search.language.model import MappingFile
from n3c_assets.search.language.problems import Problems
from n3c_assets.search.sources import tube
from n3c_assets.search.sources.dictionary import Dictionary, fetch_dictionary
from n3c_assets.search.sources.gen3 import Gen3Graph
from n3c_assets.search.sources.lake import LakeGraph
from n3c_assets.search.sources.sheepdog import Tables, copied_to_lake, open_tables


class NotPublishedError(InputError):
    """The dataset that a mapping reads does not exist yet."""


class Commons(NamedTuple):
    """Where a Gen3 commons is. Tube's settings stand in for an empty source or user_yaml."""

    mapping: Path
    dictionary: str
    source: str = ""
    user_yaml: Path | None = None


class _Gen3Data(NamedTuple):
    dictionary: bytes
    tables: Tables
    resources: dict[str, str]


@dataclass(frozen=True)
class Source:
    mapping: MappingFile
    # Equal fingerprints give equal documents.
    fingerprint: str
    changed_at: datetime
    data: _Gen3Data | dict[str, Dataset]

    def compile(self, project: Project, connection: Connection, share: Share = WHOLE) -> Plan:
        problems = Problems(self.mapping.file, list(self.mapping.findings))
        graph: Graph
        if isinstance(self.data, _Gen3Data):
            dictionary, tables, resources = self.data
            graph = Gen3Graph(project.lake, Dictionary(dictionary), tables, resources)
        else:
            graph = LakeGraph(project.lake, connection, self.mapping.lake, self.data, problems)
        return compile_mapping(self.mapping, graph, problems, share)

    @contextmanager
    def for_tasks(self, project: Project, plan: Plan) -> Iterator[tuple["Source", int]]:
        """This source as a task can read it, and the number of rows to share among tasks."""
        if not isinstance(self.data, _Gen3Data):
            main = self.data[self.mapping.lake.main.dataset]
            yield self, sum(table.rows for table in main.tables.values())
        elif project.cluster and isinstance(plan.graph, Gen3Graph):
            with copied_to_lake(project.lake, self.data.tables, plan.graph.tables()) as copies:
                yield replace(self, data=self.data._replace(tables=copies)), copies.rows
        else:
            # On one machine, every task would only parse the same tables again.
            yield self, 0


@contextmanager
def open_source(
    project: Project, mapping: MappingFile, commons: Commons | None = None
) -> Iterator[Source]:
    """The Gen3 commons if there is one, else the lake."""
    if commons is None:
        yield _lake_source(project, mapping)
        return
    dictionary = fetch_dictionary(commons.dictionary)
    resources = tube.resource_overrides(
        commons.user_yaml or tube.find_file("user.yaml", commons.mapping)
    )
    with open_tables(*_login(project, commons)) as tables:
        token, changed_at = tables.state()
        inputs = mapping.text, hashlib.sha256(dictionary).hexdigest(), resources, token
        yield Source(
            mapping,
            fingerprint(project, *inputs),
            changed_at,
            _Gen3Data(dictionary, tables, resources),
        )


def _login(project: Project, commons: Commons) -> tuple[str, str | None]:
    source, password = commons.source, None
    if not source:
        source, password = tube.database(commons.mapping) or ("", None)
    if not source:
        raise InputError(
            "The Gen3 commons has no source.",
            "Give --source or gen3.source, or Tube's DB_ variables or creds.json.",
        )
    secret = project.secret("gen3_password")
    return source, secret.get_secret_value() if secret else password


def _lake_source(project: Project, mapping: MappingFile) -> Source:
    names = [upstream.dataset for upstream in mapping.lake.upstreams]
    datasets = {name: dataset for name in names if (dataset := project.lake.current(name))}
    if names[0] not in datasets:
        raise NotPublishedError(
            f"{mapping.file} reads the dataset {names[0]}, which has not been published.",
            "Publish it first, name another as `dataset`, or give --dictionary for Gen3.",
        )
    tables = [dataset.tables for dataset in datasets.values()]
    changed_at = max(dataset.published_at for dataset in datasets.values())
    return Source(mapping, fingerprint(project, mapping.text, tables), changed_at, datasets)

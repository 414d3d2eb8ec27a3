"""Compiling a whole mapping file, which reads no data and finds every mistake."""

from dataclasses import dataclass

from n3c_assets.core.findings import Finding
from n3c_assets.search.compiler import projects
from n3c_assets.search.compiler.ancestors import Ancestors, labels_above
from n3c_assets.search.compiler.feeds import WHOLE, RootFeed, Share
from n3c_assets.search.compiler.joins import Summary, add_joined
from n3c_assets.search.compiler.level import Group, Level
from n3c_assets.search.compiler.shaping import Shaper
from n3c_assets.search.graph import Graph, Value
from n3c_assets.search.language.model import IndexMapping, MappingFile, Prop
from n3c_assets.search.language.problems import Problems
from n3c_assets.search.language.tree import Text

_SOURCE_NODE = Text("source_node")


@dataclass(frozen=True)
class Plan:
    graph: Graph
    # The top level of each index, by the index's name.
    levels: dict[str, Level]
    warnings: list[Finding]


def compile_mapping(
    mapping: MappingFile, graph: Graph, problems: Problems, share: Share = WHOLE
) -> Plan:
    """Raise InputError with every mistake, those already in `problems` included."""
    shapers = _shapers(mapping, graph, problems, share)
    summaries = _summaries(shapers)
    # A join reads all of the other index, whatever share of its own is being built.
    joinable = summaries
    if share != WHOLE:
        joinable = _summaries(_shapers(mapping, graph, problems, WHOLE))
    levels = {}
    for index in mapping.indices:
        if shaper := shapers[index.doc_type]:
            for join in index.joining:
                add_joined(shaper, index.doc_type, join, summaries[index.doc_type], joinable)
            projects.add_resource_path(shaper)
            shaper.add_filter(index.shape)
            levels[str(index.name)] = shaper.level
    problems.raise_mistakes()
    return Plan(graph, levels, problems.listed("warn"))


def _shapers(
    mapping: MappingFile, graph: Graph, problems: Problems, share: Share
) -> dict[str, Shaper | None]:
    """By doc_type, with None for an index whose root or category is a mistake."""
    return {
        index.doc_type: (_collector if index.is_collector else _aggregator)(
            index, graph, problems, share
        )
        for index in mapping.indices
    }


def _summaries(shapers: dict[str, Shaper | None]) -> dict[str, Summary | None]:
    return {name: Summary(shaper.level) if shaper else None for name, shaper in shapers.items()}


def _aggregator(
    index: IndexMapping, graph: Graph, problems: Problems, share: Share
) -> Shaper | None:
    if index.subject not in graph.nodes:
        problems.unknown(index.subject, "a node", graph.nodes)
        return None
    if not graph.nodes[index.subject].key:
        problems.mistake(index.subject, f"{index.subject} declares no key, so it cannot be a root.")
        return None
    level = Level(RootFeed(graph, [str(index.subject)], share))
    shaper = Shaper(level, problems, may_multiply=index.bypass_multiplicity_check)
    shaper.add_identifier(index.subject)
    shaper.add_identifier(index.doc_type)
    _add_props(shaper, index.shape.props)
    shaper.add_linked(index.shape)
    for label in index.injecting:
        problems.warn(label, "Only a collector injects props, so these are left out.")
    if graph.has_projects:
        projects.add_own_project(shaper)
    return shaper


def _add_props(shaper: Shaper, props: list[Prop]) -> None:
    """Add a root's props, among which `source_node` is the label of its node."""
    feed = shaper.level.feed
    for prop in props:
        if (
            prop.source == _SOURCE_NODE
            and isinstance(feed, RootFeed)
            and not feed.read(prop.source)
        ):
            shaper.add(prop.name, Value(feed.label))
        else:
            shaper.add_props([prop])


def _collector(
    index: IndexMapping, graph: Graph, problems: Problems, share: Share
) -> Shaper | None:
    collectable = [
        node
        for node in graph.nodes.values()
        if node.key and (not graph.has_projects or "project" in labels_above(graph, node.label))
    ]
    labels = [node.label for node in collectable if node.category == index.subject]
    if not labels:
        problems.unknown(index.subject, "a category", {node.category for node in collectable})
        return None
    roots = RootFeed(graph, labels, share)
    shaper, ancestors = Shaper(Level(roots), problems), Ancestors(roots)
    feeds = {}
    for label in index.injecting:
        if label not in graph.nodes:
            problems.unknown(label, "a node", ancestors.labels)
            shaper.level.lacking.update(prop.name for prop in index.injecting[label])
            continue
        if label not in ancestors.labels:
            problems.warn(label, f"{label} is above no {index.subject} node, so it adds no values.")
        feeds[label] = ancestors.feed(label)

    def is_own(prop: Prop) -> bool:
        """Whether the mapping defines this field; `project_id` always comes from the projects."""
        return not graph.has_projects or prop.name != projects.PROJECT_ID

    shaper.add_identifier(index.doc_type)
    _add_props(shaper, list(filter(is_own, index.shape.props)))
    shaper.add(_SOURCE_NODE, Value(roots.label))
    for label, feed in feeds.items():
        group = Group(feed)
        for prop in filter(is_own, index.injecting[label]):
            if value := shaper.read(feed, prop):
                shaper.add_reduced(prop, prop.fn or "set", value, group)
    shaper.add_linked(index.shape)
    if graph.has_projects:
        claims = (f for label, f in feeds.items() if not all(map(is_own, index.injecting[label])))
        projects.add_ancestral_projects(shaper, ancestors, next(claims, None))
    return shaper

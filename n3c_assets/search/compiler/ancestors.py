"""The ancestors of root records, at any distance and by every route."""

from n3c_assets.core.sql import literal, union_all
from n3c_assets.search.compiler.feeds import (
    KEY,
    LABEL,
    ROOT,
    Derived,
    Reached,
    ReachedFeed,
    Relation,
    RootFeed,
)
from n3c_assets.search.graph import Graph, Step


def _links_up(graph: Graph, label: str) -> list[Step]:
    steps = dict.fromkeys(graph.nodes[label].steps.values())
    return [step for step in steps if step.upward and graph.nodes[step.target].key]


def labels_above(graph: Graph, label: str) -> set[str]:
    found: set[str] = set()
    pending = [label]
    while pending:
        new = {step.target for step in _links_up(graph, pending.pop())} - found
        found |= new
        pending += new
    return found


class Ancestors:
    """One working table for each node type on the way, or for each cycle of node types."""

    def __init__(self, roots: RootFeed) -> None:
        self._roots, self._graph = roots, roots.graph
        self.labels = {above for own in roots.labels for above in labels_above(self._graph, own)}
        self._above = {label: labels_above(self._graph, label) for label in self.labels}
        self._own_key = roots.carry(*(self._key(label) for label in roots.labels))
        self._tables: dict[str, Relation] = {}

    def feed(self, label: str) -> ReachedFeed:
        return ReachedFeed(self._graph, label, self._key(label), self.reached(label))

    def reached(self, label: str) -> Reached:
        if label not in self.labels:
            nothing = f"SELECT 0 AS {ROOT}, {self._key(label)} AS {KEY}"
            return Reached(f"{nothing} FROM {self._graph.records(label)} LIMIT 0")
        table = self._table(label)
        sql = f"SELECT {ROOT}, {KEY} FROM {table.name} WHERE {LABEL} = {literal(label)}"
        return Reached(sql, [table])

    def _key(self, label: str) -> str:
        # Keys of different tables share a column, and only Gen3's are all of one type.
        key = self._graph.nodes[label].key or "NULL"
        return key if self._graph.has_projects else f"({key})::VARCHAR"

    def _table(self, label: str) -> Relation:
        if label in self._tables:
            return self._tables[label]
        cycle = {label} | {other for other in self._above[label] if label in self._above[other]}
        below = sorted(
            other
            for other in self.labels - cycle
            if any(step.target in cycle for step in _links_up(self._graph, other))
        )
        tables = list(dict.fromkeys(map(self._table, below)))
        own = f"SELECT {ROOT}, {self._roots.label} AS {LABEL}, {self._own_key} AS {KEY}"
        starts = [self._climb(f"({own} FROM {self._roots.name})", self._roots.labels, cycle)]
        for lower in tables:
            labels = [other for other in below if self._tables[other] is lower]
            starts.append(self._climb(lower.name, labels, cycle))
        query = f"SELECT DISTINCT * FROM ({union_all(filter(None, starts))})"
        if again := self._climb("climbed", sorted(cycle), cycle):
            query = f"WITH RECURSIVE climbed AS ({query} UNION {again}) FROM climbed"
        table = Derived([self._roots, *tables], query)
        self._tables |= dict.fromkeys(cycle, table)
        return table

    def _climb(self, rows: str, labels: list[str], targets: set[str]) -> str:
        """One step up from `rows` into `targets`; empty if there is no such link."""
        pairs = [
            f"SELECT {literal(label)} AS {LABEL}, {literal(step.target)} AS target, * "
            f"FROM ({self._pairs(label, step)})"
            for label in labels
            for step in _links_up(self._graph, label)
            if step.target in targets
        ]
        if not pairs:
            return ""
        return (
            f"SELECT {ROOT}, target AS {LABEL}, parent AS {KEY} "
            f"FROM {rows} JOIN ({union_all(pairs)}) USING ({LABEL}, {KEY})"
        )

    def _pairs(self, label: str, step: Step) -> str:
        graph = self._graph
        if edges := step.edges:
            return f"SELECT {edges.near} AS {KEY}, {edges.far} AS parent FROM {graph.pairs(edges)}"
        children = f"SELECT {self._key(label)} AS {KEY}, {step.near} AS link"
        parents = f"SELECT {self._key(step.target)} AS parent, {step.far} AS link"
        return (
            f"SELECT {KEY}, parent FROM ({children} FROM {graph.records(label)}) "
            f"JOIN ({parents} FROM {graph.records(step.target)}) USING (link)"
        )

"""Feeds: the rows that documents are assembled from, each tagged with its document's number.

A feed is computed once, by joins that can spill to disk. Grouping into arrays cannot spill, so it
is done afterwards, for one page of documents at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import NamedTuple

from n3c_assets.core.sql import literal, union_all
from n3c_assets.search.compiler.values import converted, widest
from n3c_assets.search.graph import Graph, Step, Value

# The number of the document, and the link value of the nested object, that a row belongs to.
ROOT = '"#root"'
OWNER = '"#owner"'
KEY = '"#key"'
LABEL = '"#label"'

_numbers = count(1)


def fresh_name() -> str:
    """A name for a table or column that no other, and no user's field, has."""
    return f'"#{next(_numbers)}"'


class Share(NamedTuple):
    """One of several equal runs of an index's documents, numbered from 1."""

    number: int
    of: int


WHOLE = Share(1, 1)


class Relation(ABC):
    """A working table. Its query is asked for once the whole file is compiled."""

    def __init__(self) -> None:
        self.name = fresh_name()

    @abstractmethod
    def needs(self) -> list["Relation"]: ...

    @abstractmethod
    def query(self) -> str: ...


class Derived(Relation):
    def __init__(self, needs: Sequence[Relation], query: str) -> None:
        super().__init__()
        self._needs, self._query = list(needs), query

    def needs(self) -> list[Relation]:
        return self._needs

    def query(self) -> str:
        return self._query


class Feed(Relation):
    """Records of some node types, with the columns that have been asked of them."""

    def __init__(self, graph: Graph, labels: list[str]) -> None:
        super().__init__()
        self.graph, self.labels = graph, labels
        self._records = {label: graph.records(label) for label in labels}
        self._columns: dict[tuple[str, ...], str] = {}

    def carry(self, *expressions: str) -> str:
        """The feed's column for an expression, which is given once or for each node type."""
        for_each = expressions * (len(self.labels) // len(expressions))
        return self._columns.setdefault(for_each, fresh_name())

    def read(self, name: str) -> Value | None:
        """A prop, in a type that suits every node type that has it."""
        values = [self.graph.prop(label, name) for label in self.labels]
        if not (present := [value for value in values if value]):
            return None
        kind, is_array = widest([v.type for v in present]), any(v.is_array for v in present)
        alike = [converted(v, kind, is_array=is_array).sql if v else "NULL" for v in values]
        order = self.carry(present[0].order) if len(values) == 1 and present[0].order else ""
        return Value(self.carry(*alike), kind, is_array, order)

    def read_tiebreak(self) -> list[str]:
        identity = self.read("id")
        return [identity.order or identity.sql] if identity else []

    def prop_names(self) -> list[str]:
        return [name for label in self.labels for name in self.graph.prop_names(label)]

    def _selected(self, *first: str) -> str:
        parts = []
        for position, label in enumerate(self.labels):
            columns = [f"{sql[position]} AS {name}" for sql, name in self._columns.items()]
            parts.append(f"SELECT {', '.join([*first, *columns])} FROM {self._records[label]}")
        return union_all(parts)


class RootFeed(Feed):
    """One row for each root record, numbered from 0 in the order of their keys."""

    def __init__(self, graph: Graph, labels: list[str], share: Share) -> None:
        super().__init__(graph, labels)
        self._share = share
        self.label = self.carry(*map(literal, labels))
        self._order = ", ".join([*self.read_tiebreak(), self.label])

    def needs(self) -> list[Relation]:
        return []

    def query(self) -> str:
        number = f"row_number() OVER (ORDER BY {self._order}) - 1"
        rows = f"SELECT {number} AS {ROOT}, * FROM ({self._selected()})"
        if self._share == WHOLE:
            return rows
        part = f"ntile({self._share.of}) OVER (ORDER BY {self._order})"
        return f"{rows} QUALIFY {part} = {self._share.number}"


@dataclass(frozen=True)
class Reached:
    """A query for distinct values of KEY, each with the `tags` that say whose they are."""

    sql: str
    needs: list[Relation] = field(default_factory=list)
    tags: str = ROOT
    # Whether each owner has one key, so that one step cannot reach a record twice.
    is_single: bool = False

    def across(self, table: str, near: str, far: str, *, can_repeat: bool) -> "Reached":
        pairs = f"(SELECT {near} AS {KEY}, {far} AS far FROM {table})"
        sql = (
            f"SELECT {'DISTINCT' * can_repeat} {self.tags}, far AS {KEY} "
            f"FROM ({self.sql}) JOIN {pairs} USING ({KEY})"
        )
        return replace(self, sql=sql, is_single=False)


class ReachedFeed(Feed):
    """The records of one type whose `far` value was reached, each once for an owner."""

    def __init__(self, graph: Graph, label: str, far: str, reached: Reached, where: str = "true"):
        super().__init__(graph, [label])
        self._far, self._reached = far, reached
        self._records = {label: f"{self._records[label]} WHERE {where}"}

    def needs(self) -> list[Relation]:
        return self._reached.needs

    def query(self) -> str:
        records = self._selected(f"{self._far} AS {KEY}")
        return f"SELECT * EXCLUDE ({KEY}) FROM ({self._reached.sql}) JOIN ({records}) USING ({KEY})"


def follow(graph: Graph, start: Reached, steps: list[Step], onward: list[Step]) -> ReachedFeed:
    """The records at the end of `steps` from which `onward` can also be walked to its end."""
    reached = start
    for previous, step in zip([None, *steps], steps, strict=False):
        if previous and previous.far != step.near:
            node = graph.nodes[previous.target]
            reached = reached.across(
                graph.records(node.label), previous.far, step.near, can_repeat=step.near != node.key
            )
        if edges := step.edges:
            reached = reached.across(
                graph.pairs(edges), edges.near, edges.far, can_repeat=not reached.is_single
            )
    return ReachedFeed(graph, steps[-1].target, steps[-1].far, reached, _leads_on(graph, onward))


def _leads_on(graph: Graph, steps: list[Step]) -> str:
    condition = "true"
    for step in reversed(steps):
        ends = f"SELECT {step.far} FROM {graph.records(step.target)} WHERE {condition}"
        if edges := step.edges:
            ends = f"SELECT {edges.near} FROM {graph.pairs(edges)} WHERE {edges.far} IN ({ends})"
        condition = f"{step.near} IN ({ends})"
    return condition

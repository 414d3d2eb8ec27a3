"""The graph that mappings are compiled against, whatever stores it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal

from n3c_assets.core.engine import Connection
from n3c_assets.core.findings import Finding

FieldType = Literal["keyword", "long", "double", "nested"]
SQL_TYPES = {"keyword": "VARCHAR", "long": "BIGINT", "double": "DOUBLE"}


@dataclass(frozen=True)
class Value:
    """An SQL expression, and its type in the index. An array holds no nulls."""

    sql: str
    type: FieldType = "keyword"
    is_array: bool = False
    # For a keyword that has an order of its own, such as a date or a numeric key.
    order: str = ""


@dataclass(frozen=True)
class Edges:
    """A table of distinct pairs, with the column for each end."""

    table: str
    near: str
    far: str


@dataclass(frozen=True)
class Step:
    """A move to `target`: `near`, on the node left, equals `far`, or `edges` pairs the two."""

    target: str
    near: str
    far: str
    upward: bool
    to_one: bool
    edges: Edges | None = None


@dataclass
class Node:
    label: str
    category: str
    # The expression that tells its records apart; empty if it has none.
    key: str
    steps: dict[str, Step] = field(default_factory=dict)


class Graph(ABC):
    """Nodes and links. It notes what the compiler asks for, and loads only that."""

    nodes: dict[str, Node]
    # Whether records belong to programs and projects, as in Gen3.
    has_projects: bool

    @abstractmethod
    def prop_names(self, label: str) -> list[str]: ...

    @abstractmethod
    def prop(self, label: str, name: str) -> Value | None:
        """A prop as an expression over `records(label)`. `id` is the record's key, as text."""

    @abstractmethod
    def records(self, label: str) -> str:
        """A node's records, for use after FROM."""

    def pairs(self, edges: Edges) -> str:
        """An edge table, for use after FROM."""
        return edges.table

    @abstractmethod
    def resource_path(self, project_id: str) -> str:
        """The expression for `auth_resource_path`, given one for `project_id`."""

    def load(self, connection: Connection) -> list[Finding]:
        """Make all that was asked for readable, and report values that could not be read."""
        return []

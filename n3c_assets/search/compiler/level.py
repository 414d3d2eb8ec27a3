"""One level of a document, the top or a nested object: its fields, and the SQL that gives them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from n3c_assets.core.sql import identifier
from n3c_assets.search.compiler.feeds import (
    KEY,
    OWNER,
    ROOT,
    Derived,
    Feed,
    Reached,
    Relation,
    fresh_name,
)
from n3c_assets.search.graph import Value

# Gives a feed's rows for the documents being assembled, for use after FROM.
Page = Callable[[Relation], str]


@dataclass(eq=False)
class Group:
    """Rows reduced to one for each owner, and joined to their owners."""

    rows: "Relation | Level"
    # The owner's column that OWNER equals; empty at the top level, where ROOT is enough.
    anchor: str = ""
    # Instead of reducing, give the owner one row for each distinct set of values.
    multiplies: bool = False
    name: str = field(default_factory=fresh_name)
    _outputs: dict[str, str] = field(default_factory=dict)
    # Whether some output takes memory that cannot spill, such as an array.
    _needs_pages: bool = False

    def output(self, value: Value, *, can_spill: bool = False) -> Value:
        self._needs_pages |= not can_spill
        return replace(value, sql=self._outputs.setdefault(value.sql, fresh_name()), order="")

    def join(self, page: Page) -> str:
        rows = self.rows
        if self._totals:
            reduced = page(self._totals)
        elif isinstance(rows, Level):
            reduced = f"({self._reducing(f'({rows.select(page, self._tags)})')})"
        else:
            reduced = f"({self._reducing(page(rows))})"
        owner = f" AND {self.name}.{OWNER} = own.{self.anchor}" if self.anchor else ""
        return f"LEFT JOIN {reduced} {self.name} ON {self.name}.{ROOT} = own.{ROOT}{owner}"

    def feeds(self) -> list[Relation]:
        return self.rows.feeds() if isinstance(self.rows, Level) else [self._totals or self.rows]

    @property
    def _tags(self) -> str:
        return f"{ROOT}, {OWNER}" if self.anchor else ROOT

    @cached_property
    def _totals(self) -> Relation | None:
        """Counts and extremes are taken as the rows are found, so that those need not be kept."""
        if self._needs_pages or isinstance(self.rows, Level):
            return None
        return Derived(self.rows.needs(), self._reducing(f"({self.rows.query()})"))

    def _reducing(self, rows: str) -> str:
        outputs = ", ".join(f"{sql} AS {name}" for sql, name in self._outputs.items())
        if self.multiplies:
            return f"SELECT DISTINCT {self._tags}, {outputs} FROM {rows}"
        return f"SELECT {self._tags}, {outputs} FROM {rows} GROUP BY ALL"


@dataclass(frozen=True)
class Field:
    name: str
    value: Value
    groups: tuple[Group, ...] = ()
    # The fields of a nested field's objects.
    children: tuple["Field", ...] = ()

    @property
    def column(self) -> str:
        return identifier(self.name)


@dataclass(eq=False)
class Level:
    feed: Feed
    is_nested: bool = False
    fields: dict[str, Field] = field(default_factory=dict)
    # Names that the mapping lists and the graph lacks.
    lacking: set[str] = field(default_factory=set)
    # True for the records that have an object at all, before any filter.
    exists: Field | None = None
    # The filter, over the fields' columns.
    condition: str = "true"

    def start(self, near: str) -> tuple[Reached, str]:
        """Where a walk from this level begins, and the anchor that leads back here."""
        column = self.feed.carry(near)
        if not self.is_nested:
            sql = f"SELECT {ROOT}, {column} AS {KEY} FROM {self.feed.name}"
            return Reached(sql, [self.feed], is_single=True), ""
        sql = (
            f"SELECT DISTINCT {ROOT}, {column} AS {OWNER}, {column} AS {KEY} FROM {self.feed.name}"
        )
        return Reached(sql, [self.feed], f"{ROOT}, {OWNER}", is_single=True), column

    def groups(self) -> list[Group]:
        fields = filter(None, [*self.fields.values(), self.exists])
        return list(dict.fromkeys(group for each in fields for group in each.groups))

    def feeds(self) -> list[Relation]:
        return list(dict.fromkeys([self.feed, *(f for g in self.groups() for f in g.feeds())]))

    def only(self, fields: Iterable[Field]) -> "Level":
        """These fields of every record, unfiltered."""
        return replace(self, fields={each.name: each for each in fields}, condition="true")

    def select(self, page: Page, tags: str = ROOT) -> str:
        columns = [f"own.{tag}" for tag in tags.split(", ")]
        columns += [f"{each.value.sql} AS {each.column}" for each in self.fields.values()]
        joins = " ".join(group.join(page) for group in self.groups())
        exists = self.exists.value.sql if self.exists else "true"
        return (
            f"FROM (SELECT {', '.join(columns)} FROM {page(self.feed)} own {joins} WHERE {exists}) "
            f"WHERE {self.condition}"
        )

"""What a check counts, in a form from which both a shared scan and a query of its own are made."""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from n3c_assets.clinical.quality.database import CannotRunError, Database
from n3c_assets.core.sql import identifier


@cache
def name_of(column: str) -> str:
    """A column's name, quoted only if it has to be, as people read these queries."""
    return column if column.isidentifier() and column != "offset" else identifier(column)


class Join(NamedTuple):
    """A LEFT JOIN of the checked table `t` to some columns of another table."""

    table: str
    key: str
    column: str
    # Expressions over the other table, each with its name.
    outputs: tuple[str, ...] = ()
    # Whether the two sides differ in type, and are compared as text.
    as_text: bool = False

    @property
    def alias(self) -> str:
        return name_of(f"{self.table}_by_{self.column}")

    @property
    def matched(self) -> str:
        return f"{self.alias}.{name_of(self.key)} IS NOT NULL"

    @property
    def sql(self) -> str:
        cast, key = "::VARCHAR" if self.as_text else "", name_of(self.key)
        return (
            f"LEFT JOIN (SELECT {', '.join((key, *self.outputs))} FROM {self.table}) AS "
            f"{self.alias} ON {self.alias}.{key}{cast} = t.{name_of(self.column)}{cast}"
        )


def join(database: Database, table: str, column: str, parent: str, key: str, *outputs: str) -> Join:
    as_text = (database.type_of(table, column) == "VARCHAR") != (
        database.type_of(parent, key) == "VARCHAR"
    )
    return Join(parent, key, column, outputs, as_text)


def merged(joins: Iterable[Join]) -> list[Join]:
    """One join for those that differ only in their outputs."""
    outputs: dict[Join, dict[str, None]] = {}
    for one in joins:
        outputs.setdefault(one._replace(outputs=()), {}).update(dict.fromkeys(one.outputs))
    return [bare._replace(outputs=tuple(wanted)) for bare, wanted in outputs.items()]


class Count(NamedTuple):
    """The rows of `table`, called `t`, for which `where` holds after the joins."""

    table: str
    where: str = "true"
    join: Join | None = None
    # If `where` reads only these columns, and they have few values, it is tested once per value.
    by: tuple[str, ...] = ()
    # Counts the distinct values of this expression, and not rows. NULL is a value.
    distinct: str = ""
    # A query to read in place of the table.
    source: str = ""
    # The count is 0, and needs no query, if the first column of `by` never has this value.
    only_if_used: int | None = None
    # The same if this column is empty throughout.
    only_if_filled: str = ""
    # Set if `where` says that this column's value is in another row too.
    repeated: str = ""

    @property
    def rows_query(self) -> str:
        selected = f"DISTINCT {self.distinct}" if self.distinct else "t.*"
        source = f"({self.source})" if self.source else self.table
        joined = f"\n{self.join.sql}" if self.join else ""
        where = "" if self.where == "true" else f"\nWHERE {self.where}"
        return f"SELECT {selected} FROM {source} AS t{joined}{where}"


class Plan(NamedTuple):
    violated: Count | int
    denominator: Count | int
    # If this finds any row, the check is an error, for the reason given.
    unless: tuple[Count, str] | None = None
    # If this finds any row, none violates.
    excused_by: Count | None = None

    @property
    def counts(self) -> list[Count]:
        parts = (self.violated, self.denominator, self.unless and self.unless[0], self.excused_by)
        return [part for part in parts if isinstance(part, Count)]


def filled(table: str, column: str) -> Count:
    return Count(table, f"t.{name_of(column)} IS NOT NULL")


def repeats(table: str, column: str) -> Count:
    """The rows whose value is in another row too."""
    name = name_of(column)
    groups = f"FROM {table} WHERE {name} IS NOT NULL GROUP BY {name} HAVING count(*) > 1"
    return Count(table, f"t.{name} IN (SELECT {name} {groups})", repeated=column)


def typed(database: Database, table: str, column: str, *types: str) -> str:
    """A column's name, provided that it has one of these types."""
    if database.type_of(table, column) not in types:
        raise CannotRunError(f"{table.upper()}.{column.upper()} holds values of the wrong type.")
    return name_of(column)


class Measured(NamedTuple):
    """What a check found, before any threshold."""

    violated: int | None = None
    denominator: int | None = None
    # Why it could not run, and why it does not apply.
    error: str = ""
    inapplicable: str = ""
    # Lists the offending rows.
    query: str = ""

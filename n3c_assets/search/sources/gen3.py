"""A Gen3 commons as a graph. Only the tables and props that a mapping reads are loaded."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping

from n3c_assets.core.engine import Connection, scalar
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Lake
from n3c_assets.core.sql import identifier, literal, literals
from n3c_assets.core.text import counted
from n3c_assets.search.compiler.values import as_finite_number, each
from n3c_assets.search.graph import Edges, FieldType, Graph, Value
from n3c_assets.search.sources.dictionary import (
    CHILD_KEY,
    NODE_KEY,
    PARENT_KEY,
    Dictionary,
    node_table,
)
from n3c_assets.search.sources.dumps import dumped_rows
from n3c_assets.search.sources.sheepdog import Tables

# Both ends in one number. The shift tells a link from its reverse.
_LINK_KEY = f"xor({CHILD_KEY}, {PARENT_KEY} >> 1)"


class Gen3Graph(Graph):
    has_projects = True

    def __init__(
        self, lake: Lake, dictionary: Dictionary, tables: Tables, resources: Mapping[str, str]
    ) -> None:
        """`resources` overrides the resource paths of some project codes."""
        self.nodes, self._types = dictionary.nodes, dictionary.props
        self._lake, self._tables, self._resources = lake, tables, resources
        # The column of each prop that has been asked for, by node.
        self._wanted: dict[str, dict[str, str]] = {}
        self._edge_tables: set[str] = set()

    def prop_names(self, label: str) -> list[str]:
        return ["id", *self._types[label]]

    def prop(self, label: str, name: str) -> Value | None:
        if name in ("id", "node_id") and name not in self._types[label]:
            return Value("node_id")
        if name not in self._types[label]:
            return None
        columns = self._wanted.setdefault(label, {})
        return Value(columns.setdefault(name, f"prop_{len(columns)}"), *self._types[label][name])

    def records(self, label: str) -> str:
        self._wanted.setdefault(label, {})
        return identifier(node_table(label))

    def pairs(self, edges: Edges) -> str:
        self._edge_tables.add(edges.table)
        return identifier(edges.table)

    def resource_path(self, project_id: str) -> str:
        text = f"CAST({project_id} AS VARCHAR)"
        program, code = f"split_part({text}, '-', 1)", f"{text}[instr({text}, '-') + 1:]"
        path = f"'/programs/' || {program} || '/projects/' || {code}"
        if known := self._resources:
            path = (
                f"coalesce(map([{literals(known)}], [{literals(known.values())}])[{code}], {path})"
            )
        return f"if(contains({text}, '-'), {path}, '')"

    def tables(self) -> list[str]:
        """The tables that have been asked for, all of which the source must have."""
        names = [*map(node_table, self._wanted), *sorted(self._edge_tables)]
        if missing := self._tables.missing(names):
            raise InputError(
                f"The source lacks {counted(len(missing), 'table')} of the dictionary: "
                f"{', '.join(missing[:10])}{', …' * (len(missing) > 10)}.",
                "Give the dictionary that this commons runs, and every table, even if empty.",
            )
        return names

    def load(self, connection: Connection) -> list[Finding]:
        for table in filter(self._edge_tables.__contains__, self.tables()):
            keys = f"{_key('src_id')} AS {CHILD_KEY}, {_key('dst_id')} AS {PARENT_KEY}"
            self._create(connection, table, f"SELECT {keys} FROM rows", "src_id", "dst_id")
        unread = [found for label in self._wanted for found in self._load_node(connection, label)]
        return [*unread, *self._broken_links(connection)]

    def _broken_links(self, connection: Connection) -> Iterator[Finding]:
        """Links to records that their table lacks, as when a dump was cut short."""
        ends = {
            (step.edges.table, step.edges.near, label)
            for label in self._wanted
            for step in self.nodes[label].steps.values()
            if step.edges and step.edges.table in self._edge_tables
        }
        for table, end, label in sorted(ends):
            rows = f"{identifier(table)} ANTI JOIN {self.records(label)} ON {end} = {NODE_KEY}"
            if count := scalar(connection, f"SELECT count(*) FROM {rows}"):
                yield Finding(
                    severity="warn",
                    rule="broken_link",
                    table=table,
                    count=count,
                    message=f"Table {table} has {counted(count, 'link')} to a record that "
                    f"{node_table(label)} lacks.",
                    remedy="Dump all tables again, from one snapshot.",
                )

    def _load_node(self, connection: Connection, label: str) -> list[Finding]:
        columns, faults = [f"{_key('node_id')} AS {NODE_KEY}", "node_id"], {}
        # A struct cannot hold two names that differ only in case, so they go into several.
        shapes: list[dict[str, str]] = []
        twins: Counter[str] = Counter()
        for name, column in self._wanted[label].items():
            number = twins[name.lower()]
            twins[name.lower()] += 1
            shapes += [{}] * (number == len(shapes))
            shapes[number][name] = "VARCHAR"
            text = f"o{number}.{identifier(name)}"
            kind, is_array = self._types[label][name]
            stored = _items(text) if is_array else Value(text)
            typed = _typed(stored, kind)
            columns.append(f"{typed} AS {column}")
            if kind != "keyword":
                faults[name] = f"unread_{column}"
                columns.append(f"{_lost(stored, typed)} AS {faults[name]}")
        objects = (
            f"from_json(_props, {literal(json.dumps(s))}) AS o{n}" for n, s in enumerate(shapes)
        )
        rows = f"SELECT {', '.join(['node_id', *objects])} FROM rows"
        table = node_table(label)
        self._create(connection, table, f"SELECT {', '.join(columns)} FROM ({rows})", "node_id")
        counts = ", ".join(f"count_if({column})" for column in faults.values())
        query = f"SELECT {counts} FROM {identifier(table)}"
        found = connection.execute(query).fetchall()[0] if faults else ()
        return [_unread(label, name, n) for name, n in zip(faults, found, strict=True) if n]

    def _create(self, connection: Connection, table: str, select: str, *keys: str) -> None:
        """`select` is a query over the dump's `rows`."""
        with (
            self._tables.dump(table, self._lake) as path,
            self._lake.scratch() as folder,
            dumped_rows(table, path, keys, folder) as rows,
        ):
            query = f"CREATE TABLE {identifier(table)} AS WITH rows AS {rows} {select}"
            count = scalar(connection, query)
        if count:
            _check_keys(connection, table, count)


def _check_keys(connection: Connection, table: str, rows: int) -> None:
    """A row that stood twice would count twice."""
    key, noun = (NODE_KEY, "node_id") if table.startswith("node_") else (_LINK_KEY, "link")
    query = f"SELECT count(*) FROM (SELECT DISTINCT {key} AS key FROM {identifier(table)})"
    if repeats := rows - scalar(connection, f"{query} WHERE key IS NOT NULL"):
        raise InputError(
            f"Table {table} repeats or lacks {counted(repeats, noun)}.", "Dump it again, once."
        )


def _key(node_id: str) -> str:
    """Joins on 16 bytes are faster and smaller than joins on text."""
    return f"md5_number({node_id})"


def _items(text: str) -> Value:
    """A stored array. A scalar, which an earlier dictionary may have allowed, is its one item."""
    is_array = f"starts_with({text}, '[') AND json_valid({text})"
    items = f"list_filter(from_json({text}, '[\"VARCHAR\"]'), lambda item: item IS NOT NULL)"
    sql = f"CASE WHEN {is_array} THEN {items} WHEN {text} IS NOT NULL THEN [{text}] END"
    return Value(sql, is_array=True)


def _typed(stored: Value, kind: FieldType) -> str:
    if kind == "keyword":
        return stored.sql
    return each(stored, _as_whole_number if kind == "long" else as_finite_number)


def _as_whole_number(text: str) -> str:
    whole = f"try_cast({text} AS BIGINT)"
    return f"CASE WHEN {whole} = try_cast({text} AS DOUBLE) THEN {whole} END"


def _lost(stored: Value, typed: str) -> str:
    if stored.is_array:
        return f"len({typed}) < len({stored.sql})"
    return f"{stored.sql} IS NOT NULL AND {typed} IS NULL"


def _unread(label: str, prop: str, count: int) -> Finding:
    return Finding(
        severity="warn",
        rule="unread_value",
        table=label,
        count=count,
        message=f"In {counted(count, 'record')}, {label}.{prop} is not of the dictionary's type "
        "and is left out.",
        remedy="Correct the records or the dictionary.",
    )

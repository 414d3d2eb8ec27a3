"""A Gen3 commons as a graph. Only the tables and props that a mapping reads are loaded."""

import gzip
import re
from collections.abc import Mapping
from pathlib import Path

import duckdb

from n3c_assets.core.engine import Connection
from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Finding
from n3c_assets.core.lake import Lake
from n3c_assets.core.sql import file_literal, identifier, literal, literals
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
from n3c_assets.search.sources.sheepdog import Tables

_SHARED_COLUMNS = ("created", "acl", "_sysan", "_props")
_LONGEST_ROW_BYTES = 16_000_000
_LONGEST_HEADER_BYTES = 1_000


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
        overrides = "".join(
            f"WHEN {code} = {literal(known)} THEN {literal(resource)} "
            for known, resource in self._resources.items()
        )
        return (
            f"CASE WHEN contains({text}, '-') IS NOT TRUE THEN '' {overrides}"
            f"ELSE '/programs/' || {program} || '/projects/' || {code} END"
        )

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
            self._create(connection, table, f"SELECT {keys} FROM {{rows}}", "src_id", "dst_id")
        return [found for label in self._wanted for found in self._load_node(connection, label)]

    def _load_node(self, connection: Connection, label: str) -> list[Finding]:
        columns, faults = [f"{_key('node_id')} AS {NODE_KEY}", "node_id"], {}
        for position, (name, column) in enumerate(self._wanted[label].items(), 1):
            kind, is_array = self._types[label][name]
            stored = _items(f"texts[{position}]") if is_array else Value(f"texts[{position}]")
            typed = _typed(stored, kind)
            columns.append(f"{typed} AS {column}")
            if kind != "keyword":
                faults[name] = f"unread_{column}"
                columns.append(f"{_lost(stored, typed)} AS {faults[name]}")
        pointers = literals(
            f"/{n.replace('~', '~0').replace('/', '~1')}" for n in self._wanted[label]
        )
        texts = f"json_extract_string(_props, [{pointers}])" if pointers else "NULL"
        rows = f"SELECT node_id, {texts} AS texts FROM {{rows}}"
        table = node_table(label)
        self._create(connection, table, f"SELECT {', '.join(columns)} FROM ({rows})", "node_id")
        counts = [f"count(*) - count(DISTINCT {NODE_KEY})"]
        counts += [f"count_if({column})" for column in faults.values()]
        query = f"SELECT {', '.join(counts)} FROM {identifier(table)}"
        [(repeats, *found)] = connection.execute(query).fetchall()
        if repeats:
            raise InputError(
                f"Table {table} repeats {counted(repeats, 'node_id')}.", "Dump it again, once."
            )
        return [_unread(label, name, n) for name, n in zip(faults, found, strict=True) if n]

    def _create(self, connection: Connection, table: str, query: str, *keys: str) -> None:
        with self._tables.dump(table, self._lake) as path:
            self._read(connection, table, path, query, keys)

    def _read(
        self, connection: Connection, table: str, path: Path, query: str, keys: tuple[str, ...]
    ) -> None:
        header = _header(path, keys)
        names = header or (*_SHARED_COLUMNS, *keys)
        columns = ", ".join(f"{identifier(name)}: 'VARCHAR'" for name in names)
        # The reader's buffers grow with the longest row that it must allow for.
        size = _LONGEST_ROW_BYTES if path.suffix == ".gz" else path.stat().st_size + 100
        longest = min(size, _LONGEST_ROW_BYTES)
        rows = (
            f"read_csv({file_literal(path)}, columns = {{{columns}}}, header = {bool(header)}, "
            f"auto_detect = false, delim = ',', quote = '\"', escape = '\"', "
            f"hive_partitioning = false, max_line_size = {longest}, buffer_size = {longest})"
        )
        before, _, after = query.rpartition("{rows}")
        try:
            connection.execute(f"CREATE TABLE {identifier(table)} AS {before}{rows}{after}")
        # DuckDB may cut the value that its message quotes in the middle of a character.
        except (duckdb.InvalidInputException, duckdb.ConversionException, UnicodeError) as error:
            line = re.search(r"CSV Error on Line: (\d+)", str(error))
            raise InputError(
                f"Table {table} cannot be read{f' at row {line[1]}' if line else ''}.",
                f"It must be UTF-8 CSV with the columns {', '.join((*_SHARED_COLUMNS, *keys))}, "
                "with JSON in _props and no row over 16 MB, as PostgreSQL's COPY writes it.",
            ) from None


def _header(path: Path, keys: tuple[str, ...]) -> list[str]:
    """The names in the first row, which psql writes if it is asked to."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rb") as file:
        line = file.readline(_LONGEST_HEADER_BYTES).decode("utf-8-sig", "replace")
    names = [name.strip().strip('"').lower() for name in line.split(",")]
    return names if {"_props", *keys} <= set(names) else []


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

"""A lake dataset as a graph: its tables are the nodes, and its declared links the steps."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from n3c_assets.core.engine import Connection, scalar
from n3c_assets.core.lake import Dataset, Lake, Link, Table
from n3c_assets.core.sql import identifier, identifiers, literal
from n3c_assets.search.compiler.values import as_finite_number, each
from n3c_assets.search.graph import Graph, Node, Step, Value
from n3c_assets.search.language.model import LakeInput
from n3c_assets.search.language.problems import Problems

_WHOLE = re.compile(r"U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)")
_FRACTIONAL = re.compile(r"FLOAT|DOUBLE|DECIMAL\([\d, ]+\)")
_COMPOUND = re.compile(r"(STRUCT|MAP|UNION)\(.*|.*\]", re.DOTALL)
_KEY_NAME = re.compile(r"(.*_)?(id|key)s?", re.IGNORECASE)
# Guppy serves numbers as 64-bit floats.
_LARGEST_EXACT = 2**53


class LakeGraph(Graph):
    has_projects = False

    def __init__(
        self,
        lake: Lake,
        connection: Connection,
        source: LakeInput,
        datasets: Mapping[str, Dataset],
        problems: Problems,
    ) -> None:
        """`datasets` are those of the source that exist; the main one must."""
        self._lake, self._connection = lake, connection
        self._resource = source.auth_resource_path or f"/datasets/{source.main.dataset}"
        self._tables: dict[str, Table] = {}
        for dataset in datasets.values():
            self._tables |= {n: t for n, t in dataset.tables.items() if n not in self._tables}
        # Tables of a lookup that is not published yet. They are empty and have any prop.
        self._awaited: set[str] = set()
        lookups_missing = len(datasets) < len({upstream.dataset for upstream in source.upstreams})
        declared = [(name, link) for name, table in self._tables.items() for link in table.links]
        added = list(self._added_links(source, lookups_missing, problems))
        self._links = [
            (child, link)
            for child, link in dict.fromkeys(declared + added)
            if link.column in self._tables[child].columns and self._has(link.table, link.target)
        ]
        self.nodes = {name: Node(name, name, _key(table)) for name, table in self._tables.items()}
        between = Counter((child, link.table) for child, link in self._links)
        for child, link in self._links:
            self._add_steps(child, link, is_only=between[child, link.table] == 1)

    def _has(self, table: str, column: str) -> bool:
        return table in self._tables and column in self._tables[table].columns

    def _added_links(
        self, source: LakeInput, lookups_missing: bool, problems: Problems
    ) -> Iterator[tuple[str, Link]]:
        columns = [(name, c) for name, table in self._tables.items() for c in table.columns]
        dotted = [".".join(pair) for pair in columns]
        for pattern, to in source.links.items():
            parent, _, target = to.partition(".")
            if lookups_missing and target and parent not in self._tables:
                self._tables[parent] = Table(columns={target: "VARCHAR"}, key=(target,))
                self._awaited.add(parent)
            matching = [pair for pair in columns if fnmatchcase(".".join(pair), pattern)]
            if not self._has(parent, target):
                problems.unknown(to, "a table.column", dotted)
            elif not matching and not lookups_missing:
                problems.unknown(pattern, "a table.column", dotted)
            for child, column in matching:
                yield child, Link(column=column, table=parent, target=target)

    def _add_steps(self, child: str, link: Link, *, is_only: bool) -> None:
        below, above = self._tables[child], self._tables[link.table]
        own, other = identifier(link.column), identifier(link.target)
        types = below.columns[link.column], above.columns[link.target]
        if types[0] != types[1] and not all(map(_WHOLE.fullmatch, types)):
            own, other = f"{own}::VARCHAR", f"{other}::VARCHAR"
        up = Step(link.table, own, other, upward=True, to_one=True)
        down = Step(child, other, own, upward=False, to_one=below.key == (link.column,))
        self.nodes[child].steps.setdefault(link.column, up)
        self.nodes[link.table].steps[f"{child}_by_{link.column}"] = down
        if is_only and child != link.table:
            self.nodes[child].steps.setdefault(link.table, up)
            # Where two tables link to each other, the bare name leads down.
            self.nodes[link.table].steps[child] = down

    def prop_names(self, label: str) -> list[str]:
        return list(self._tables[label].columns)

    def prop(self, label: str, name: str) -> Value | None:
        table = self._tables[label]
        if name == "id" and len(table.key) > 1:
            joined = f"concat_ws(':', {identifiers(table.key)})"
            return Value(joined, order=_key(table))
        if name == "id" and table.key:
            name = table.key[0]
        if name not in table.columns:
            return Value("NULL::VARCHAR") if label in self._awaited else None
        kind = table.columns[name]
        is_array = kind.endswith("[]") and not _COMPOUND.fullmatch(kind[:-2])
        return self._typed(label, name, kind[:-2] if is_array else kind, is_array)

    def _typed(self, label: str, name: str, kind: str, is_array: bool) -> Value:
        stored = Value(identifier(name), is_array=is_array)
        is_key = self._is_key(label, name)
        if _WHOLE.fullmatch(kind) and not is_key and self._is_exact(label, stored):
            return Value(each(stored, lambda item: f"{item}::BIGINT"), "long", is_array)
        if _FRACTIONAL.fullmatch(kind) and not (is_key and kind.startswith("DECIMAL")):
            # By way of text, the 32-bit 0.1 stays 0.1.
            cast = "::VARCHAR" * (kind == "FLOAT")
            return Value(
                each(stored, lambda item: as_finite_number(item + cast)), "double", is_array
            )
        if kind == "VARCHAR" and not is_array:
            # Text is its own order, so a feed carries it once.
            return Value(stored.sql, order=stored.sql)
        if _COMPOUND.fullmatch(kind):
            return Value(f"to_json({stored.sql})::VARCHAR")
        template = "replace({}::VARCHAR, ' ', 'T')" if "TIMESTAMP" in kind else "{}::VARCHAR"
        return Value(
            each(stored, template.format), "keyword", is_array, "" if is_array else stored.sql
        )

    def _is_key(self, label: str, name: str) -> bool:
        is_linked = any(
            (label, name) in ((child, link.column), (link.table, link.target))
            for child, link in self._links
        )
        return is_linked or self._tables[label].key == (name,) or bool(_KEY_NAME.fullmatch(name))

    def _is_exact(self, label: str, stored: Value) -> bool:
        items = f"unnest({stored.sql})" if stored.is_array else stored.sql
        beyond = f"min(item) < -{_LARGEST_EXACT} OR max(item) > {_LARGEST_EXACT}"
        rows = f"SELECT {items} AS item FROM {self.records(label)}"
        return not scalar(self._connection, f"SELECT {beyond} FROM ({rows})")

    def records(self, label: str) -> str:
        return self._lake.scan(self._tables[label])

    def resource_path(self, project_id: str) -> str:
        return literal(self._resource)


def _key(table: Table) -> str:
    if len(table.key) > 1:
        return f"{{{', '.join(f'{identifier(name)}: {identifier(name)}' for name in table.key)}}}"
    return identifiers(table.key)

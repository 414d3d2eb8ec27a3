"""joining_props: values from another index of the file, read before its own joins and filter."""

from collections.abc import Mapping
from dataclasses import replace

from n3c_assets.search.compiler.feeds import ROOT, Derived, Relation
from n3c_assets.search.compiler.level import Field, Group, Level
from n3c_assets.search.compiler.shaping import Shaper
from n3c_assets.search.compiler.values import mapped, reduced, sort_key
from n3c_assets.search.graph import Value
from n3c_assets.search.language.model import Joining
from n3c_assets.search.language.problems import Problems
from n3c_assets.search.language.tree import Text


class Summary(Relation):
    """The fields of an index that joins read, as a table."""

    def __init__(self, level: Level) -> None:
        super().__init__()
        self._whole = level.only(f for f in level.fields.values() if not f.children)
        self._used: dict[str, Field] = {}

    def find(self, name: str) -> Field | None:
        # Before 2021, Tube's identifier fields had no leading underscore.
        found = self._whole.fields.get(name) or self._whole.fields.get(f"_{name}")
        return found and self._used.setdefault(found.name, found)

    def report_absent(self, name: Text, index: str, problems: Problems) -> None:
        if name in self._whole.lacking:
            problems.warn(name, f"{name} is left out of {index}, so it is not joined.")
        else:
            problems.unknown(name, f"a field of {index}", self._whole.fields)

    @property
    def level(self) -> Level:
        return self._whole.only(self._used.values())

    def needs(self) -> list[Relation]:
        return self.level.feeds()

    def query(self) -> str:
        return self.level.select(lambda feed: feed.name)


def add_joined(
    shaper: Shaper,
    doc_type: str,
    join: Joining,
    own: Summary | None,
    summaries: Mapping[str, Summary | None],
) -> None:
    """`summaries` has every doc_type of the file, with None for one that has a mistake."""
    problems = shaper.problems
    shaper.level.lacking.update(prop.name for prop in join.props)
    if join.doc_type not in summaries:
        problems.unknown(join.doc_type, "a doc_type in this file", summaries)
    other = summaries.get(join.doc_type)
    if not (own and other):
        return
    own_keys = _find_all(own, doc_type, join.join_on, problems)
    other_keys = _find_all(other, join.doc_type, join.join_on, problems)
    found = _find_all(other, join.doc_type, [prop.source for prop in join.props], problems)
    if not len(own_keys) == len(other_keys) == len(set(join.join_on)):
        return
    keys = list(zip(own_keys.values(), other_keys.values(), strict=True))
    columns = {name: f'"#value {position}"' for position, name in enumerate(found)}
    carried = "".join(f", {found[name].column} AS {column}" for name, column in columns.items())
    left = _keyed(own, ROOT, keys)
    right = _keyed(other, f'{ROOT} AS "#other"{carried}', [(b, a) for a, b in keys])
    using = ", ".join(f'"#key {position}"' for position in range(len(keys)))
    matches = f"SELECT DISTINCT * EXCLUDE ({using}) FROM ({left}) JOIN ({right}) USING ({using})"
    group = Group(Derived([own, other], matches))
    copied: dict[Text, Value] = {}
    for prop in join.props:
        if prop.source not in found:
            continue
        value = mapped(replace(found[prop.source].value, sql=columns[prop.source], order=""), prop)
        if not prop.fn:
            copied[prop.name] = value
        elif prop.fn in ("set", "list"):
            shaper.add(prop.name, group.output(reduced(prop.fn, value)), group)
        else:
            shaper.add_reduced(prop, prop.fn, value, group)
    shaper.add_first(copied, sort_key(['"#other"', *(v.sql for v in copied.values())]), group)


def _find_all(
    summary: Summary, index: str, names: list[Text], problems: Problems
) -> dict[str, Field]:
    found: dict[str, Field] = {}
    for name in names:
        if field := summary.find(name):
            found[name] = field
        else:
            summary.report_absent(name, index, problems)
    return found


def _keyed(summary: Summary, columns: str, keys: list[tuple[Field, Field]]) -> str:
    """One row for each combination of key values. An array matches by any of its items."""
    rows = summary.name
    for position, (field, opposite) in enumerate(keys):
        key = f"unnest({field.column})" if field.value.is_array else field.column
        is_mixed = (field.value.type == "keyword") != (opposite.value.type == "keyword")
        rows = f'(SELECT *, {key}{"::VARCHAR" * is_mixed} AS "#key {position}" FROM {rows})'
    return f"SELECT {columns}, COLUMNS('^#key') FROM {rows}"

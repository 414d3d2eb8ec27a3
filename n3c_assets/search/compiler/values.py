"""Expressions on values: conversions, value mappings and the six functions."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace

from n3c_assets.core.sql import literal, literals
from n3c_assets.search.graph import SQL_TYPES, FieldType, Value
from n3c_assets.search.language.model import Prop
from n3c_assets.search.language.tree import Text

NUMBER = re.compile(r"[+-]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE][+-]?\d{1,2})?", re.ASCII)
_WHOLE_NUMBER = re.compile(r"[+-]?\d{1,18}", re.ASCII)


def converted(value: Value, to: FieldType, *, is_array: bool | None = None) -> Value:
    sql, is_array = value.sql, value.is_array if is_array is None else is_array
    if is_array and not value.is_array:
        sql = f"CASE WHEN {sql} IS NOT NULL THEN [{sql}] END"
    if to != value.type:
        sql = f"CAST({sql} AS {SQL_TYPES[to]}{'[]' * is_array})"
    return Value(sql, to, is_array, value.order)


def widest(types: Collection[FieldType]) -> FieldType:
    """The type that holds values of all these."""
    return "keyword" if "keyword" in types else "double" if "double" in types else "long"


def each(value: Value, change: Callable[[str], str]) -> str:
    """Apply `change` to a scalar, or to every item of an array."""
    if not value.is_array:
        return change(value.sql)
    changed = f"list_transform({value.sql}, lambda item: {change('item')})"
    return f"list_filter({changed}, lambda item: item IS NOT NULL)"


def spellings(text: Text) -> list[str]:
    """The stored texts that a YAML scalar stands for: `True` and `yes` also match `true`."""
    return [text] if text.truth is None else [text, str(text.truth).lower()]


def mapped(value: Value, prop: Prop) -> Value:
    """Apply value_mappings. A value that is not listed passes through."""
    if not prop.value_mappings:
        return value
    targets = [new for _, new in prop.value_mappings if new is not None]
    result = widest([value.type, *map(_type_of, targets)])

    def change(item: str) -> str:
        # An exact match comes first, so that `No: …` never takes the place of `false: …`.
        exact = [(_matches(item, value.type, old), new) for old, new in prop.value_mappings]
        loose = [
            (f"{item} IN ({literals(spellings(old))})", new)
            for old, new in prop.value_mappings
            if old.truth is not None and value.type == "keyword"
        ]
        cases = " ".join(f"WHEN {test} THEN {_target(new)}" for test, new in exact + loose)
        return f"CAST(CASE {cases} ELSE {item}::VARCHAR END AS {SQL_TYPES[result]})"

    return Value(each(value, change), result, value.is_array)


def _type_of(text: str) -> FieldType:
    if _WHOLE_NUMBER.fullmatch(text):
        return "long"
    return "double" if NUMBER.fullmatch(text) else "keyword"


def _matches(item: str, kind: FieldType, old: Text) -> str:
    if kind == "keyword":
        return f"{item} = {literal(old)}"
    return f"{item} = {old}" if NUMBER.fullmatch(old) else "false"


def _target(new: Text | None) -> str:
    return "NULL" if new is None else literal(new)


def reduced(fn: str, value: Value) -> Value:
    """One of the six functions as an aggregate. Its result never depends on the order of rows."""
    if fn == "count":
        return Value(f"count({value.sql})", "double")
    if fn in ("set", "list"):
        items = f"list_sort({_gathered(fn, value)})"
        if not value.is_array:
            # A lone value is the commonest case, and needs no sorting.
            is_lone = f"count(*) = 1 AND count({value.sql}) = 1"
            items = f"CASE WHEN {is_lone} THEN list({value.sql}) ELSE {items} END"
        return Value(items, value.type, is_array=True)
    if value.type == "keyword" and value.order and fn != "sum":
        return Value(f"arg_{fn}({value.sql}, {value.order})")
    if value.type == "keyword":
        value = replace(value, sql=each(value, as_finite_number), type="double")
    if fn != "sum":
        return Value(
            f"{fn}({f'list_{fn}({value.sql})' if value.is_array else value.sql})", "double"
        )
    total = f"list_sum(list_sort({_gathered('list', value)}))"
    return Value(f"{total}::BIGINT" if value.type == "long" else total, "double")


def as_finite_number(text: str) -> str:
    """JSON has no way to write infinity or NaN."""
    return f"CASE WHEN isfinite(try_cast({text} AS DOUBLE)) THEN try_cast({text} AS DOUBLE) END"


def _gathered(fn: str, value: Value) -> str:
    items = f"flatten(list({value.sql}))" if value.is_array else f"list({value.sql})"
    if fn == "set":
        return f"list_distinct({items})"
    return items if value.is_array else f"list_filter({items}, lambda item: item IS NOT NULL)"


def sort_key(terms: list[str], *, descending: bool = False) -> str:
    """A value whose minimum belongs to the first row. Null is smaller than anything."""
    direction = "DESC NULLS LAST" if descending else "ASC NULLS FIRST"
    return f"create_sort_key({', '.join(f'{term}, {literal(direction)}' for term in terms)})"

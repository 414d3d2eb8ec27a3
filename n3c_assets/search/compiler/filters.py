"""A mapping's filter as an SQL condition on finished objects. Its values stay values."""

from collections.abc import Callable
from dataclasses import dataclass

from n3c_assets.core.sql import literal, literals
from n3c_assets.search.compiler.level import Field, Level
from n3c_assets.search.compiler.values import NUMBER, spellings
from n3c_assets.search.graph import Value
from n3c_assets.search.language.model import Aggregated, Condition, Logic, Prop
from n3c_assets.search.language.problems import Problems
from n3c_assets.search.language.tree import Text

_MEMBERSHIP = ("=", "==", "contains", "in")
_NEGATED = {"!=": "=", "<>": "=", "not in": "in", "not like": "like"}


def compile_filter(
    rule: Condition | Logic, level: Level, problems: Problems, add: Callable[[Aggregated], None]
) -> str:
    """`add` adds an aggregated field to the level, for a filter that looks at children."""
    return _Filter(level, problems, add).compile(rule)


@dataclass
class _Filter:
    level: Level
    problems: Problems
    add: Callable[[Aggregated], None]

    def compile(self, rule: Condition | Logic) -> str:
        if isinstance(rule, Logic):
            return f"({f' {rule.op} '.join(map(self.compile, rule.parts))})"
        field = self._field(rule.prop)
        if field is None:
            return "true"
        if rule.op.startswith("is"):
            return f"{field.column} {rule.op} NULL"
        if field.children:
            message = f"Compare a field of {rule.prop}, as in {rule.prop}.{field.children[0].name}."
            self.problems.mistake(rule.prop, message)
            return "true"
        op = _NEGATED.get(rule.op, rule.op)
        if field.value.is_array:
            test = self._test("item", field, op, rule)
            test = f"len(list_filter({field.column}, lambda item: {test})) > 0"
        else:
            test = self._test(field.column, field, op, rule)
        return f"NOT ({test})" if rule.op in _NEGATED else test

    def _test(self, item: str, field: Field, op: str, rule: Condition) -> str:
        values = [_unquoted(value) for value in rule.values] if op == "in" else rule.values
        if op == "like":
            if (len(values[0]) - len(values[0].rstrip("\\"))) % 2:
                self.problems.mistake(values[0], "A pattern cannot end in a lone backslash.")
            return f"{item}::VARCHAR LIKE {literal(values[0])} ESCAPE '\\'"
        if field.value.type == "keyword":
            if op in _MEMBERSHIP:
                return f"{item} IN ({literals(s for value in values for s in spellings(value))})"
            if NUMBER.fullmatch(values[0]):
                return f"try_cast({item} AS DOUBLE) {op} {values[0]}"
            return f"{item} {op} {literal(values[0])}"
        for value in values:
            if not NUMBER.fullmatch(value):
                self.problems.mistake(value, f"{rule.prop} is a number, and {value!r} is not.")
                return "true"
        return (
            f"{item} IN ({', '.join(values)})" if op in _MEMBERSHIP else f"{item} {op} {values[0]}"
        )

    def _field(self, name: Text) -> Field | None:
        """The named field. `visits.kind` adds the set `visits__kind` and gives that."""
        *path, last = name.parts(".")
        fields, gathered = self.level.fields, Text("__".join([*path, last]), name.line)
        if path and gathered not in fields:
            if path[0] in fields and fields[path[0]].children:
                self._gather_nested(gathered, fields[path[0]], [*path[1:], last])
            else:
                self.add(Aggregated(tuple(path), Prop(gathered, last, "set")))
        if gathered not in fields:
            self.problems.unknown(name, "a field to filter on", fields)
        return fields.get(gathered)

    def _gather_nested(self, name: str, nested: Field, path: list[Text]) -> None:
        items, field = nested.value.sql, nested
        for step in path:
            child = next((child for child in field.children if child.name == step), None)
            if child is None:
                return
            items, field = f"list_transform({items}, lambda object: object.{child.column})", child
            items = f"flatten({items})" if child.value.is_array else items
        if not field.children:
            value = Value(f"list_sort(list_distinct({items}))", field.value.type, is_array=True)
            self.level.fields[name] = Field(name, value, nested.groups)


def _unquoted(value: Text) -> Text:
    """Tube pastes the values of `in` into SQL, so its users put quotes around text."""
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return Text(value[1:-1], value.line) if is_quoted else value

"""Filling a level with the fields that a mapping lists for it."""

from collections.abc import Sequence
from dataclasses import replace

from n3c_assets.core.settings import nearest
from n3c_assets.search.compiler.feeds import Feed, follow
from n3c_assets.search.compiler.filters import compile_filter
from n3c_assets.search.compiler.level import Field, Group, Level
from n3c_assets.search.compiler.values import converted, mapped, reduced, sort_key
from n3c_assets.search.graph import Step, Value
from n3c_assets.search.language import model
from n3c_assets.search.language.problems import Problems
from n3c_assets.search.language.tree import Text

_WHEN_EMPTY = {"count": "0", "set": "[]", "list": "[]"}


class Shaper:
    def __init__(self, level: Level, problems: Problems, *, may_multiply: bool = False) -> None:
        self.level, self.problems, self.graph = level, problems, level.feed.graph
        self._may_multiply = may_multiply
        self._walks: dict[tuple[Step | None, ...], tuple[Feed, Group]] = {}

    def add(self, name: Text, value: Value, *groups: Group, children: Sequence[Field] = ()) -> None:
        """Add a field, unless an earlier one has its name."""
        fields = self.level.fields
        new = Field(str(name), value, groups, tuple(children))
        if name in fields:
            if name.line and fields[name] != new:
                self.problems.warn(name, f"{name} is defined twice; this definition is not used.")
        elif twin := next((other for other in fields if other.lower() == name.lower()), None):
            self.problems.mistake(name, f"{name} and {twin} differ only in case; rename one.")
        else:
            fields[name] = new

    def add_identifier(self, label: str) -> None:
        if value := self.level.feed.read("id"):
            self.add(Text(f"_{label}_id"), value)

    def read(self, feed: Feed, prop: model.Prop) -> Value | None:
        if value := feed.read(prop.source):
            return mapped(value, prop)
        self.level.lacking.add(prop.name)
        owner = feed.labels[0] if len(feed.labels) == 1 else "any collected node"
        hint = nearest(prop.source, feed.prop_names())
        message = f"{prop.source} is not a prop of {owner}{hint}, so {prop.name} is left out."
        self.problems.warn(prop.source, message)
        return None

    def add_props(self, props: list[model.Prop]) -> None:
        for prop in props:
            if value := self.read(self.level.feed, prop):
                self.add(prop.name, value)

    def add_linked(self, shape: model.Shape) -> None:
        """Add everything that lies along a path. Of two fields with one name, the first stays."""
        for flatten in shape.flattened:
            self._add_flattened(flatten)
        for aggregated in shape.aggregated:
            self.add_aggregated(aggregated)
        for parents in shape.parents:
            self.add_parents(parents)
        for nested in shape.nested:
            self._add_nested(nested)

    def add_filter(self, shape: model.Shape) -> None:
        if shape.filter:
            self.level.condition = compile_filter(
                shape.filter, self.level, self.problems, self.add_aggregated
            )

    def add_reduced(self, prop: model.Prop, fn: str, value: Value, group: Group) -> Field | None:
        """Add a function's result, which is 0 or an empty array where it has nothing to read."""
        if value.type == "keyword" and (fn == "sum" or (fn in ("min", "max") and not value.order)):
            message = f"{prop.source} is text, so {fn} reads only the values that are numbers."
            self.problems.warn(prop.source, message)
        result = group.output(reduced(fn, value), can_spill=fn in ("count", "min", "max"))
        if fn in _WHEN_EMPTY:
            result = replace(result, sql=f"coalesce({result.sql}, {_WHEN_EMPTY[fn]})")
        self.add(prop.name, result, group)
        return self.level.fields.get(prop.name)

    def _resolve(self, path: model.Steps) -> list[Step]:
        """The steps of a path, or none after a mistake."""
        if len(self.level.feed.labels) > 1:
            message = "A collector of several node types has no paths; use injecting_props."
            self.problems.mistake(path[0], message)
            return []
        node, steps = self.graph.nodes[self.level.feed.labels[0]], []
        for name in path:
            if name not in node.steps:
                self.problems.unknown(name, f"a link of {node.label}", node.steps)
                return []
            steps.append(node.steps[name])
            node = self.graph.nodes[steps[-1].target]
        return steps

    def _walk(self, steps: list[Step], onward: Sequence[Step] = ()) -> tuple[Feed, Group]:
        """The feed and group for a path. Props on one path share them."""
        key = (*steps, None, *onward)
        if key not in self._walks:
            start, anchor = self.level.start(steps[0].near)
            feed = follow(self.graph, start, steps, list(onward))
            self._walks[key] = feed, Group(feed, anchor)
        return self._walks[key]

    def add_aggregated(self, aggregated: model.Aggregated) -> None:
        if not (steps := self._resolve(aggregated.path)):
            self.level.lacking.add(aggregated.prop.name)
            return
        feed, group = self._walk(steps)
        prop = aggregated.prop
        counts_records = prop.fn == "count" and not prop.src
        if value := Value("1") if counts_records else self.read(feed, prop):
            if prop.fn in ("set", "list") and self.graph.has_projects:
                # Portals that were set up for Tube expect these arrays to hold text.
                value = converted(value, "keyword")
            self.add_reduced(prop, prop.fn, value, group)

    def _add_flattened(self, flatten: model.Flatten) -> None:
        if not (steps := self._resolve(flatten.path)):
            self.level.lacking.update(prop.name for prop in flatten.props)
            return
        for prop in flatten.props:
            if prop.fn:
                self.add_aggregated(model.Aggregated(flatten.path, prop))
        if not (props := [prop for prop in flatten.props if not prop.fn]):
            return
        feed, group = self._walk(steps)
        values = {prop.name: value for prop in props if (value := self.read(feed, prop))}
        order = [value.order or value.sql for value in values.values()] + feed.read_tiebreak()
        if flatten.sorted_by:
            if key := feed.read(flatten.sorted_by):
                order.insert(0, key.order or key.sql)
            else:
                hint = nearest(flatten.sorted_by, feed.prop_names())
                message = f"{flatten.sorted_by} is not a prop of {feed.labels[0]}{hint}"
                self.problems.warn(flatten.sorted_by, f"{message}, so it sorts nothing.")
        elif not all(step.to_one for step in steps):
            if self._may_multiply:
                group = Group(feed, multiplies=True)
                for name, value in values.items():
                    self.add(name, group.output(value), group)
                return
            message = f"{'.'.join(flatten.path)} can lead to several records; add sorted_by."
            self.problems.mistake(flatten.path[0], message)
        self.add_first(values, sort_key(order, descending=flatten.descending), group)

    def add_first(self, values: dict[Text, Value], order: str, group: Group) -> None:
        """Add values that all come from one record: the first in this order."""
        if not values:
            return
        row = ", ".join(f"v{n}: {value.sql}" for n, value in enumerate(values.values()))
        first = group.output(Value(f"arg_min({{{row}}}, {order})")).sql
        for position, (name, value) in enumerate(values.items()):
            self.add(name, replace(value, sql=f"{first}.v{position}", order=""), group)

    def add_parents(self, parents: model.Parents) -> None:
        if not (steps := self._resolve(parents.path)):
            self.level.lacking.update(prop.name for props in parents.props for prop in props)
            return
        for length, props in enumerate(parents.props, 1):
            if not props:
                continue
            feed, group = self._walk(steps[:length], steps[length:])
            values = {prop.name: value for prop in props if (value := self.read(feed, prop))}
            if parents.one_to_one:
                texts = {name: converted(value, "keyword") for name, value in values.items()}
                order = feed.read_tiebreak() + [value.sql for value in values.values()]
                self.add_first(texts, sort_key(order), group)
            else:
                for name, value in values.items():
                    self.add(name, group.output(reduced("set", value)), group)

    def _add_nested(self, nested: model.Nested) -> None:
        if not (steps := self._resolve(nested.path)):
            self.level.lacking.add(nested.name)
            return
        feed, shared = self._walk(steps)
        inner = Shaper(Level(feed, is_nested=True), self.problems)
        inner.add_identifier(feed.labels[0])
        inner.add_props(nested.shape.props)
        inner.add_linked(nested.shape)
        inner.add_filter(nested.shape)
        if not (children := list(inner.level.fields.values())):
            self.problems.warn(nested.name, f"{nested.name} has no fields, so it is left out.")
            return
        group = Group(inner.level, shared.anchor)
        row = ", ".join(f"{child.column}: {child.column}" for child in children)
        objects = Value(f"list_sort(list({{{row}}}))", "nested", is_array=True)
        self.add(nested.name, group.output(objects), group, children=children)

"""Reading a mapping file. What is wrong is noted and left out, so that checking can go on."""

import re
from collections.abc import Iterator
from pathlib import Path

from n3c_assets.core.errors import InputError
from n3c_assets.search.language import model
from n3c_assets.search.language.entries import EntryReader
from n3c_assets.search.language.problems import Problems
from n3c_assets.search.language.tree import Entry, Text, read_text, read_tree

_FILE_KEYS = ("mappings", "dataset", "asset", "lookups", "links", "auth_resource_path")
_PROP_KEYS = ("name", "src", "fn", "value_mappings", "alternate_src")
_SHAPE_KEYS = (
    *("name", "props", "filter"),
    *("flatten_props", "aggregated_props", "parent_props", "nested_props"),
)
_INDEX_KEYS = (
    *_SHAPE_KEYS,
    *("doc_type", "type", "root", "category", "settings"),
    *("joining_props", "joining", "injecting_props", "special_props"),
)
_COMPARISONS = ("=", "==", "!=", "<>", "<", "<=", ">", ">=", "like", "not like", "contains")
_OPERATORS = (*_COMPARISONS, "in", "not in", "is", "is not", "and", "or")

_INDEX_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,199}")
_FIELD_NAME = re.compile(r"\w[\w -]{0,254}")
_GRAPHQL_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ASSET_KEY = re.compile(r"[\w-]+(/[\w-]+)*", re.ASCII)
_PARENT_STEP = re.compile(r"([^\[\]]+)(?:\[([^\[\]]*)\])?")
_LONGEST_PATH = 50


def read_mapping(path: Path) -> model.MappingFile:
    return parse_mapping(read_text(path), path.name)


def parse_mapping(text: str, file: str) -> model.MappingFile:
    top = read_tree(text, file)
    # Helm values keep the mapping under etl.etlMapping.
    for wrapper in ("etl", "etlMapping"):
        if isinstance(top, Entry) and wrapper in top:
            top = top[Text(wrapper)]
    if not isinstance(top, Entry) or not top.get(Text("mappings")):
        raise InputError(f"{file} has no `mappings` list.", "Give an etlMapping.yaml.")
    parser = _Parser(Problems(file))
    parser.check_keys(top, _FILE_KEYS)
    indices, lake = parser.indices(top), parser.lake_input(top)
    return model.MappingFile(file, text, indices, lake, "dataset" in top, parser.problems.findings)


class _Parser(EntryReader):
    def lake_input(self, top: Entry) -> model.LakeInput:
        lookups = self.entries(top, "lookups", ("dataset", "asset"))
        links = self.entry(top, "links")
        return model.LakeInput(
            main=self._upstream(top, required=False),
            lookups=tuple(self._upstream(entry, required=True) for entry in lookups),
            links={key: to for key in links if (to := self.text(links, key, required=True))},
            auth_resource_path=self.text(top, "auth_resource_path") or "",
        )

    def _upstream(self, entry: Entry, *, required: bool) -> model.Upstream:
        dataset = self.text(entry, "dataset", required=required) or model.DEFAULT_DATASET
        asset = self.text(entry, "asset") or re.sub(r"[^\w/-]", "_", dataset)
        if not _ASSET_KEY.fullmatch(asset):
            self.problems.mistake(entry, f"{asset!r} cannot be an asset key.")
            asset = model.DEFAULT_DATASET
        return model.Upstream(str(dataset), str(asset))

    def indices(self, top: Entry) -> list[model.IndexMapping]:
        indices: list[model.IndexMapping] = []
        for index in filter(None, map(self._index, self.entries(top, "mappings", _INDEX_KEYS))):
            if any(index.name == earlier.name for earlier in indices):
                self.problems.mistake(index.name, f"Two indices are named {index.name}.")
            elif any(index.doc_type == earlier.doc_type for earlier in indices):
                self.problems.mistake(index.doc_type, f"Two indices have type {index.doc_type}.")
            else:
                indices.append(index)
        return indices

    def _index(self, entry: Entry) -> model.IndexMapping | None:
        name = self.text(entry, "name", required=True)
        if name and not _INDEX_NAME.fullmatch(name):
            advice = "use lower-case letters, digits, dots, dashes and underscores"
            self.problems.mistake(name, f"{name!r} cannot name an index: {advice}.")
            name = None
        doc_type = self._field_name(self.text(entry, "doc_type", required=True))
        kind = self.choice(entry, "type", ("aggregator", "collector"), required=True)
        if kind == "collector":
            subject: Text | None = self.text(entry, "category") or Text("data_file", entry.line)
        else:
            subject = self.text(entry, "root", required=bool(kind))
        if "special_props" in entry:
            self.problems.mistake(entry, "special_props is obsolete; use aggregated_props.")
        settings = self.entry(entry, "settings")
        self.check_keys(settings, ("bypass_multiplicity_check",))
        bypass = self.text(settings, "bypass_multiplicity_check")
        shape, joining, injecting = self._shape(entry), self._joining(entry), self._injecting(entry)
        if not (name and doc_type and kind and subject):
            return None
        return model.IndexMapping(
            name=name,
            doc_type=doc_type,
            is_collector=kind == "collector",
            subject=subject,
            shape=shape,
            joining=joining,
            injecting=injecting,
            bypass_multiplicity_check=bool(bypass and bypass.truth),
        )

    def _shape(self, entry: Entry) -> model.Shape:
        return model.Shape(
            props=self._props(entry),
            flattened=list(self._flattened(entry)),
            aggregated=list(self._aggregated(entry)),
            parents=list(self._parents(entry)),
            nested=list(self._nested(entry)),
            filter=self._filter(self.entry(entry, "filter")),
        )

    def _field_name(self, name: Text | None) -> Text | None:
        if name is None:
            return None
        if not _FIELD_NAME.fullmatch(name):
            advice = "use letters, digits and underscores"
            self.problems.mistake(name, f"{name!r} cannot name a field: {advice}.")
            return None
        if not _GRAPHQL_NAME.fullmatch(name):
            self.problems.warn(name, f"Guppy cannot serve {name!r}, which is no GraphQL name.")
        return name

    def _props(self, entry: Entry) -> list[model.Prop]:
        return list(filter(None, map(self._prop, self.entries(entry, "props", _PROP_KEYS))))

    def _prop(self, entry: Entry, *, needs_fn: bool = False) -> model.Prop | None:
        name = self._field_name(self.text(entry, "name", required=True))
        fn = self.choice(entry, "fn", model.FUNCTIONS, required=needs_fn)
        pairs = []
        for pair in self.entries(entry, "value_mappings"):
            for old, new in pair.items():
                if isinstance(new, list | Entry):
                    self.problems.mistake(old, f"{old!r} must map to a single value.")
                else:
                    pairs.append((old, new))
        if not name or (needs_fn and not fn):
            return None
        return model.Prop(name, self.text(entry, "src"), fn, tuple(pairs))

    def _path(self, entry: Entry) -> model.Steps:
        path = self.text(entry, "path", required=True)
        steps = path.parts(".") if path else []
        if len(steps) > _LONGEST_PATH:
            self.problems.mistake(entry, f"A path may have at most {_LONGEST_PATH} steps.")
            return ()
        return tuple(steps)

    def _flattened(self, owner: Entry) -> Iterator[model.Flatten]:
        for entry in self.entries(owner, "flatten_props", ("path", "props", "sorted_by")):
            order = self.text(entry, "sorted_by")
            key, *rest = (
                Text(" ".join(order.parts(",")), order.line).parts(" ") if order else [None]
            )
            direction = " ".join(filter(None, rest)).lower()
            if order and direction not in ("", "asc", "desc"):
                self.problems.unknown(Text(direction, order.line), "a direction", ("asc", "desc"))
            if path := self._path(entry):
                yield model.Flatten(path, self._props(entry), key, direction == "desc")

    def _aggregated(self, owner: Entry) -> Iterator[model.Aggregated]:
        for entry in self.entries(owner, "aggregated_props", (*_PROP_KEYS, "path")):
            path, prop = self._path(entry), self._prop(entry, needs_fn=True)
            if path and prop:
                yield model.Aggregated(path, prop)

    def _parents(self, owner: Entry) -> Iterator[model.Parents]:
        for entry in self.entries(owner, "parent_props", ("path", "relation")):
            relation = self.choice(entry, "relation", ("1-1", "1-n", "n-1", "n-n"))
            steps, props = [], []
            for step in self._path(entry):
                if not (match := _PARENT_STEP.fullmatch(step)):
                    self.problems.mistake(step, f"{step!r} is not like `step[prop, name:prop]`.")
                    break
                steps.append(Text(match[1].strip(), step.line))
                props.append(list(self._bracketed(Text(match[2] or "", step.line))))
            if steps:
                yield model.Parents(tuple(steps), props, relation == "1-1")

    def _bracketed(self, listed: Text) -> Iterator[model.Prop]:
        for item in filter(None, listed.parts(",")):
            name, *source = item.parts(":")
            if len(source) > 1:
                self.problems.mistake(item, f"{item!r} is not like `name:prop`.")
            elif self._field_name(name):
                yield model.Prop(name, source[0] if source else None)

    def _nested(self, owner: Entry) -> Iterator[model.Nested]:
        for entry in self.entries(owner, "nested_props", (*_SHAPE_KEYS, "path")):
            if "nested_props" in entry and set(entry) <= {"name", "nested_props"}:
                yield from self._nested(entry)
                continue
            path, shape = self._path(entry), self._shape(entry)
            name = self.text(entry, "name") or Text("_".join(path), entry.line)
            if path and self._field_name(name):
                yield model.Nested(name, path, shape)

    def _joining(self, owner: Entry) -> list[model.Joining]:
        joins = []
        for key in ("joining_props", "joining"):
            for entry in self.entries(owner, key, ("index", "join_on", "props")):
                other = self.text(entry, "index", required=True)
                join_on = self.text(entry, "join_on", required=True)
                if other and join_on:
                    joins.append(model.Joining(other, join_on.parts(","), self._props(entry)))
        return joins

    def _injecting(self, owner: Entry) -> dict[Text, list[model.Prop]]:
        listed = self.entry(owner, "injecting_props")
        entries = {label: self.entry(listed, label) for label in listed}
        for entry in entries.values():
            self.check_keys(entry, ("props",))
        return {label: self._props(entry) for label, entry in entries.items()}

    def _filter(self, entry: Entry) -> model.Condition | model.Logic | None:
        if not entry:
            return None
        self.check_keys(entry, ("op", "logics", "prop", "value"))
        op = self.choice(entry, "op", _OPERATORS, required=True)
        if op in ("and", "or"):
            parts = [self._filter(part) for part in self.entries(entry, "logics")]
            if not parts:
                self.problems.mistake(entry, f"`op: {op}` needs a list of logics.")
            return model.Logic(op, tuple(filter(None, parts))) if any(parts) else None
        prop, value = self.text(entry, "prop", required=bool(op)), self.value(entry, "value")
        values = value if isinstance(value, list) and op.endswith("in") else [value]
        if op.startswith("is"):
            wanted, fits = "null", value is None or str(value).lower() == "null"
        else:
            wanted = "a list of values" if op.endswith("in") else "one value"
            fits = bool(values) and all(isinstance(item, Text) for item in values)
        if op and not fits:
            self.problems.mistake(entry, f"`op: {op}` needs {wanted} as its value.")
        if not (prop and op and fits):
            return None
        return model.Condition(prop, op, () if op.startswith("is") else tuple(values))

"""Turning models, plain or annotated, into a schema."""

import re
from collections import Counter
from functools import lru_cache
from string import ascii_lowercase

from n3c_assets.acedb.models.schema import COMMENT, Attribute, Model, Schema, Slot, Tag, Tags
from n3c_assets.acedb.models.supplied import BLOCK_CLASSES, complete
from n3c_assets.acedb.models.wrm import VALUE_TYPES, Branch, model_error, parse_models
from n3c_assets.acedb.models.xrefs import pair_xrefs

MOST_MODELS = 5_000
_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_SLOT_NAMES = {"date": "datetype"}
_DEFAULTS = {"text": "", "date": "1977-10-29"}
# A tag on the path, the kinds that the values start with, and what such a line locates.
_LOCATING = (
    ("s_child", ["ref", "int", "int"], "placement"),
    ("subsequence", ["ref", "int", "int"], "assembly"),
    ("homol", ["ref", "ref", "float", "int", "int"], "homology"),
    ("feature", ["ref", "int", "int"], "feature"),
    ("splices", ["ref", "int", "int"], "feature"),
    ("confirmed_intron", ["int", "int"], "intron"),
)


def ident(word: str) -> str:
    """A class or tag as it is spelt in attribute names."""
    name = word.lstrip("?#").lower().replace("_", "-")
    name = re.sub(r"^\d", lambda digit: _DIGITS[int(digit[0])], name)
    return "xid" if name == "id" else name


@lru_cache(maxsize=4)
def build_schema(text: str, case_sensitive: tuple[str, ...] = ()) -> Schema:
    roots = _with_builtins(parse_models(text))
    builder = _Builder()
    for key, root in roots.items():
        builder.declare(key, root.word, root.alias, root.line)
    for key, root in roots.items():
        builder.define(builder.models[key], root)
    builder.embed_hashes()
    schema = Schema(builder.models, builder.attributes)
    for name in case_sensitive:
        if model := schema.find_class(name):
            model.is_case_sensitive = True
    pair_xrefs(schema)
    return schema


def _key(branch: Branch) -> str:
    return branch.word[1:].lower()


def _with_builtins(given: list[Branch]) -> dict[str, Branch]:
    roots: dict[str, Branch] = {}
    for root in given:
        if roots.setdefault(_key(root), root) is not root:
            raise model_error(root.line, f"{root.word} is defined twice")
    complete(roots, any(branch.is_annotated for root in given for branch in root.descendants()))
    return roots


class _Builder:
    def __init__(self) -> None:
        self.models: dict[str, Model] = {}
        self.attributes = {COMMENT.name: COMMENT}
        self._embedded: list[tuple[Tag, Model]] = []

    def declare(self, key: str, word: str, alias: str, line: int) -> Model:
        if len(self.models) >= MOST_MODELS:
            raise model_error(line, f"there are more than {MOST_MODELS:,} models")
        model = Model(word[1:], alias or ident(word), is_class=word.startswith("?"))
        model.is_block = key in BLOCK_CLASSES
        if any(other.namespace == model.namespace for other in self.models.values()):
            raise model_error(line, f"{word} and another model are both named {model.namespace}")
        self.models[key] = model
        return model

    def _model(self, branch: Branch) -> Model:
        """A model that is used and not defined has no tags."""
        known = self.models.get(_key(branch))
        model = known or self.declare(_key(branch), branch.word, "", branch.line)
        model.is_class |= not branch.is_hash
        return model

    def define(self, model: Model, root: Branch) -> None:
        self._define_tags(model, root, (), model.tags)
        # Tags that hold data have first call on a name.
        for attribute in sorted(model.attributes, key=lambda a: a.is_grouping):
            while attribute.name in self.attributes or attribute.name == model.id_attribute:
                attribute.name += "-tag" if attribute.is_grouping else "-2"
            self.attributes[attribute.name] = attribute
            _name_slots(attribute)

    def embed_hashes(self) -> None:
        for tag, model in self._embedded:
            for embedded in filter(None, model.tags.values()):
                tag.after.offer(embedded)

    def _define_tags(
        self, model: Model, parent: Branch, path: tuple[str, ...], lookup: Tags
    ) -> list[Attribute]:
        tags = [self._define_tag(model, branch, (*path, branch.word)) for branch in parent.tags]
        _offer_all(lookup, tags)
        below = [attribute for tag in tags for attribute in tag.attribute.below]
        if "UNIQUE" in parent.flags:
            for tag in tags:
                own = set(tag.attribute.below)
                others = [o for o in below if o not in own]
                for attribute in tag.attribute.below:
                    attribute.rivals += others
                    attribute.branches.append((f"{model.namespace} {path}", tag.word))
        return below

    def _define_tag(self, model: Model, branch: Branch, path: tuple[str, ...]) -> Tag:
        attribute = Attribute(
            f"{model.namespace}/{branch.alias or ident(branch.word)}", model, path
        )
        model.attributes.append(attribute)
        attribute.below.append(attribute)
        tag = Tag(branch.word, attribute)
        only_tags = bool(branch.children) and branch.tags == branch.children
        if "ENUM" in branch.flags or (only_tags and not any(t.children for t in branch.tags)):
            self._define_choices(tag, branch, ())
            values = max(
                (choice.slots for choice in attribute.choices.values()), key=len, default=()
            )
            choice = Slot("enum", bool(attribute.unique_choices), branch.enum_alias or "value")
            attribute.set_slots((choice, *values))
        else:
            attribute.is_grouping = only_tags
            self._define_values(tag, branch)
            attribute.set_slots(tag.slots)
            attribute.below += self._define_tags(model, branch, path, tag.below)
        attribute.is_component |= len(attribute.slots) > 1 or attribute.repeats
        _recognise_coordinates(attribute)
        return tag

    def _define_choices(self, parent: Tag, branch: Branch, names: tuple[str, ...]) -> None:
        tags = []
        if "UNIQUE" in branch.flags:
            parent.attribute.unique_choices.add(names)
        for child in branch.tags:
            path = (*names, child.alias or child.word.lower().replace("_", "-"))
            spelling = (*parent.choice_tags, child.word)
            tag = Tag(child.word, parent.attribute, choice=":".join(path), choice_tags=spelling)
            parent.attribute.choices[tag.choice] = tag
            self._define_values(tag, child)
            self._define_choices(tag, child, path)
            tags.append(tag)
        _offer_all(parent.below, tags)

    def _define_values(self, tag: Tag, branch: Branch) -> None:
        """Follow the values after a tag, and then its hashes."""
        attribute = tag.attribute
        while value := next((child for child in branch.children if child.is_value), None):
            kind = VALUE_TYPES.get(value.word.lower(), "ref")
            slot = Slot(kind, "UNIQUE" in branch.flags, value.alias)
            slot.xref, slot.xref_tag = value.xref, value.xref_tag
            slot.target = self._model(value) if kind == "ref" else None
            slot.default = _DEFAULTS.get(kind) if "FILL_DEFAULT" in value.flags else None
            attribute.repeats |= "REPEAT" in value.flags
            tag.slots += (slot,)
            branch = value
        if tag.slots and branch.tags:
            # Tags after a value act as a hash without a name.
            inline = Model("", attribute.name.replace("/", "."), is_class=False)
            self.define(inline, branch)
            self._embedded.append((tag, inline))
            attribute.is_component = True
        hashes = [child for child in branch.children if child.is_hash]
        for embedded in (b for h in hashes for b in (h, *h.descendants()) if b.is_hash):
            attribute.is_component = True
            if embedded.word == "#Ordered":
                attribute.is_ordered = True
            else:
                self._embedded.append((tag, self._model(embedded)))


def _offer_all(lookup: Tags, tags: list[Tag]) -> None:
    """Offer tags and those below them, the nearest first."""
    lower = [below for tag in tags for below in tag.below.values() if below]
    for tag in tags + lower:
        lookup.offer(tag)


def _name_slots(attribute: Attribute) -> None:
    names = [
        s.name or (s.target.namespace if s.target else _SLOT_NAMES.get(s.kind, s.kind))
        for s in attribute.slots
    ]
    uses = Counter(names)
    for position, (slot, name) in enumerate(zip(attribute.slots, names, strict=True)):
        slot.name = f"{name}-{ascii_lowercase[position % 26]}" if uses[name] > 1 else name
        slot.attribute = f"{attribute.name.replace('/', '.')}/{slot.name}"


def _recognise_coordinates(attribute: Attribute) -> None:
    path = [tag.lower() for tag in attribute.tags]
    kinds = [slot.kind for slot in attribute.slots]
    for tag, leading_kinds, locates in _LOCATING:
        if (
            attribute.model.is_class
            and tag in path
            and kinds[: len(leading_kinds)] == leading_kinds
        ):
            attribute.locates = locates
            attribute.is_component = True
            attribute.is_lightweight = locates not in ("placement", "assembly")
            return

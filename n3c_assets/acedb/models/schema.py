"""What a models file means: classes, tags, and the attributes that their lines become."""

from collections.abc import Sequence
from dataclasses import dataclass, field

# A value as it is stored: text in its normal spelling, or the entity that it refers to.
Value = str | int


@dataclass(slots=True, eq=False)
class Slot:
    """The place of one value after a tag."""

    kind: str
    # Whether a new value here replaces the old one.
    unique: bool
    name: str = ""
    # The name of this value's facts on a component.
    attribute: str = ""
    target: "Model | None" = None
    default: str | None = None
    xref: str = ""
    xref_tag: str = ""
    # The other end of an XREF whose ends are stored apart.
    mirror: "Attribute | None" = None


@dataclass(slots=True, eq=False)
class Attribute:
    name: str
    model: "Model"
    tags: tuple[str, ...] = ()
    slots: tuple[Slot, ...] = ()
    repeats: bool = False
    is_component: bool = False
    is_ordered: bool = False
    # A tag that only groups others is a fact just where a line ends on it.
    is_grouping: bool = False
    # "placement", "assembly", "feature", "intron" or "homology", for lines with coordinates.
    locates: str = ""
    is_lightweight: bool = False
    # The tag behind each value of an enumeration.
    choices: dict[str, "Tag"] = field(default_factory=dict)
    # The levels of an enumeration, each a path of choices, at which one choice excludes the rest.
    unique_choices: set[tuple[str, ...]] = field(default_factory=set)
    # This attribute and those under its tag; and those that a UNIQUE tag above it excludes.
    below: list["Attribute"] = field(default_factory=list)
    rivals: list["Attribute"] = field(default_factory=list)
    # Each UNIQUE tag above this one, and the branch of it that leads here.
    branches: list[tuple[str, str]] = field(default_factory=list)
    # The two ends of an XREF that is stored once, by its owner.
    owner: "Attribute | None" = None
    inbound: "Attribute | None" = None
    # Whether one of its values has a mirror.
    has_mirror: bool = False
    is_ignored: bool = False
    # How many leading values tell apart entries that can stand side by side.
    key_length: int = 0
    has_unique_slot: bool = False

    def __post_init__(self) -> None:
        self.set_slots(self.slots)

    def set_slots(self, slots: tuple[Slot, ...]) -> None:
        self.slots = slots
        unique = [position for position, slot in enumerate(slots) if slot.unique]
        for tag in self.choices.values():
            unique += [position for position, slot in enumerate(tag.slots, 1) if slot.unique]
        self.key_length = min(unique) if unique else len(slots)
        self.has_unique_slot = bool(unique)

    def slot(self, position: int) -> Slot:
        return self.slots[min(position, len(self.slots) - 1)]

    @property
    def link_name(self) -> str:
        """The name of the facts that hold its first value."""
        return self.slots[0].attribute if self.is_component else self.name

    @property
    def is_single(self) -> bool:
        return all(slot.unique for slot in self.slots) and (
            not self.choices or all(":" not in choice for choice in self.choices)
        )

    @property
    def displaced_at_target(self) -> list["Attribute"]:
        """The tags at the other end of an XREF whose lines a new link pushes out."""
        inbound = self.inbound
        return inbound.rivals + [inbound] * inbound.is_single if inbound else []

    def slot_after(self, values: Sequence[Value]) -> Slot:
        """The slot that follows these values. Each choice of an enumeration has its own."""
        if self.choices and values:
            slots = self.choices[str(values[0])].slots
            return slots[min(len(values), len(slots)) - 1]
        return self.slot(len(values))

    def mirrors(self, values: Sequence[Value]) -> list[tuple[int, "Attribute"]]:
        """The positions of those values that have a mirror, each with it."""
        slots = (self.slot_after(values[:at]) for at in range(len(values) * self.has_mirror))
        return [(at, slot.mirror) for at, slot in enumerate(slots) if slot.mirror]

    @property
    def all_slots(self) -> list[Slot]:
        return [*self.slots, *(slot for tag in self.choices.values() for slot in tag.slots)]

    def excludes(self, one: Value, other: Value) -> bool:
        """Whether two different values of a UNIQUE first slot cannot stand side by side."""
        if not self.choices:
            return True
        paths = str(one).split(":"), str(other).split(":")
        forks = (depth for depth, pair in enumerate(zip(*paths, strict=False)) if len({*pair}) > 1)
        fork = next(forks, None)
        return fork is not None and tuple(paths[0][:fork]) in self.unique_choices


class Tags(dict[str, "Tag | None"]):
    """The tags that may come next on a line. Any other word gives None."""

    def __missing__(self, word: str) -> "Tag | None":
        return self.get(word.strip('"').removesuffix(":").lower())

    def offer(self, tag: "Tag") -> None:
        """Add a tag, unless a nearer one has its name."""
        if tag.word.lower() not in self:
            self[tag.word.lower()] = self[tag.word] = tag


@dataclass(slots=True, eq=False)
class Tag:
    word: str
    attribute: Attribute
    # Every tag under this one, as a line may skip those between.
    below: Tags = field(default_factory=Tags)
    slots: tuple[Slot, ...] = ()
    # The tags of the hashes that follow the values.
    after: Tags = field(default_factory=Tags)
    # For a tag that is a value of an enumeration: that value, and the tags that spell it.
    choice: str = ""
    choice_tags: tuple[str, ...] = ()


@dataclass(slots=True, eq=False)
class Model:
    """A class, or a hash that other models embed."""

    name: str
    namespace: str
    is_class: bool = True
    is_case_sensitive: bool = False
    is_block: bool = False
    tags: Tags = field(default_factory=Tags)
    attributes: list[Attribute] = field(default_factory=list)

    @property
    def id_attribute(self) -> str:
        return f"{self.namespace}/id"

    def fold(self, name: str) -> str:
        """The form in which two names of one object are equal."""
        return name if self.is_case_sensitive else name.lower()


# A stored comment: its text, then the attribute and the values that lead to the token it is on.
COMMENT = Attribute(
    "ace/comment",
    Model("", "ace", is_class=False),
    slots=tuple(
        Slot("text", False, name, f"ace.comment/{name}") for name in ("text", "attribute", "value")
    ),
    repeats=True,
    is_component=True,
)


@dataclass(eq=False)
class Schema:
    # By name in lower case.
    models: dict[str, Model]
    attributes: dict[str, Attribute]

    @property
    def classes(self) -> list[Model]:
        return [model for model in self.models.values() if model.is_class]

    def find_class(self, name: str) -> Model | None:
        model = self.models.get(name.lower())
        return model if model and model.is_class else None

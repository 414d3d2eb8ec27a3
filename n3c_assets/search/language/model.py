"""What a mapping file says. Every name is a `Text`, which knows its line."""

from dataclasses import dataclass, field

from n3c_assets.core.findings import Finding
from n3c_assets.search.language.tree import Text

FUNCTIONS = ("count", "max", "min", "sum", "list", "set")
DEFAULT_DATASET = "safe_harbor"

Steps = tuple[Text, ...]


@dataclass(frozen=True)
class Prop:
    name: Text
    src: Text | None = None
    fn: str = ""
    value_mappings: tuple[tuple[Text, Text | None], ...] = ()

    @property
    def source(self) -> Text:
        return self.src or self.name


@dataclass(frozen=True)
class Condition:
    prop: Text
    op: str
    values: tuple[Text, ...]


@dataclass(frozen=True)
class Logic:
    op: str
    parts: tuple["Condition | Logic", ...]


@dataclass(frozen=True)
class Flatten:
    path: Steps
    props: list[Prop]
    sorted_by: Text | None = None
    descending: bool = False


@dataclass(frozen=True)
class Parents:
    path: Steps
    # The props of each step of the path.
    props: list[list[Prop]]
    one_to_one: bool = False


@dataclass(frozen=True)
class Aggregated:
    path: Steps
    prop: Prop


@dataclass(frozen=True)
class Joining:
    doc_type: Text
    join_on: list[Text]
    props: list[Prop]


@dataclass(frozen=True)
class Shape:
    """The contents of a document, or of an object nested in one."""

    props: list[Prop]
    flattened: list[Flatten]
    aggregated: list[Aggregated]
    parents: list[Parents]
    nested: list["Nested"]
    filter: Condition | Logic | None


@dataclass(frozen=True)
class Nested:
    name: Text
    path: Steps
    shape: Shape


@dataclass(frozen=True)
class IndexMapping:
    name: Text
    doc_type: Text
    is_collector: bool
    # An aggregator's root node, or a collector's category.
    subject: Text
    shape: Shape
    joining: list[Joining]
    injecting: dict[Text, list[Prop]]
    bypass_multiplicity_check: bool


@dataclass(frozen=True)
class Upstream:
    """A lake dataset, and the key of the asset that publishes it."""

    dataset: str
    asset: str


@dataclass(frozen=True)
class LakeInput:
    main: Upstream = Upstream(DEFAULT_DATASET, DEFAULT_DATASET)
    lookups: tuple[Upstream, ...] = ()
    # Links that no dataset declares: a pattern for `table.column`, and its target.
    links: dict[Text, Text] = field(default_factory=dict)
    auth_resource_path: str = ""

    @property
    def upstreams(self) -> tuple[Upstream, ...]:
        return (self.main, *self.lookups)


@dataclass(frozen=True)
class MappingFile:
    """As much of a file as could be understood, and what is wrong with the rest."""

    file: str
    text: str
    indices: list[IndexMapping]
    lake: LakeInput
    names_dataset: bool
    findings: list[Finding]

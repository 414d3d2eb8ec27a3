"""YAML as text, lists and entries that remember their lines."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from n3c_assets.core.errors import InputError
from n3c_assets.core.process import collector_paused
from n3c_assets.core.text import encoding_of

_LARGEST_FILE_BYTES = 4_000_000
_DEEPEST_NESTING = 100
# An alias counts each time that it is used. Without one, a value takes two characters or more.
_MOST_VALUES = 500_000


class Text(str):
    """A scalar as it was typed, so that `No` and `007` are not turned into something else."""

    line: int

    def __new__(cls, text: str, line: int = 0) -> Self:
        located = super().__new__(cls, text)
        located.line = line
        return located

    def parts(self, separator: str) -> list["Text"]:
        return [Text(part.strip(), self.line) for part in self.split(separator)]

    @property
    def truth(self) -> bool | None:
        """What this says if it is read as a boolean."""
        return yaml.constructor.SafeConstructor.bool_values.get(self.lower())


class Entry(dict[Text, Any]):
    line: int = 0
    # Keys that stand again with another value, which replaces the first.
    repeated: tuple[Text, ...] = ()


def read_text(path: Path, limit: int = _LARGEST_FILE_BYTES) -> str:
    with path.open("rb") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise InputError(f"{path} is larger than {limit // 10**6} MB.", "Check the path.")
    return data.decode(encoding_of(data), "replace")


@collector_paused()
def read_tree(text: str, file: str) -> Any:
    most_values = max(_MOST_VALUES, len(text) // 2)
    try:
        _check_depth(text)
        return _Unfolding(most_values).unfold(yaml.compose(text, yaml.CSafeLoader), 0)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = f"{file} line {line} is not valid YAML: {error.problem}."
        raise InputError(cause, "Correct it; indent with spaces, not tabs.") from None
    except yaml.YAMLError:
        raise InputError(f"{file} is not a text file.", "Give a YAML file.") from None
    except OverflowError:
        raise InputError(
            f"{file} nests deeper than {_DEEPEST_NESTING} levels or holds more than "
            f"{most_values:,} values.",
            "Simplify it, and check that no alias refers to itself.",
        ) from None


def _check_depth(text: str) -> None:
    """Composing recurses in C, where a deep document would crash the process."""
    depth = 0
    for event in yaml.parse(text, yaml.CSafeLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _DEEPEST_NESTING:
            raise OverflowError


@dataclass
class _Unfolding:
    values_left: int

    def unfold(self, node: yaml.Node | None, depth: int) -> Any:
        self.values_left -= 1
        if self.values_left < 0 or depth > _DEEPEST_NESTING:
            raise OverflowError
        if node is None or node.tag.endswith(":null"):
            return None
        if isinstance(node, yaml.SequenceNode):
            return [self.unfold(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return self._entry(node, depth)
        if "\0" in node.value:
            raise yaml.MarkedYAMLError(problem="it holds a NUL", problem_mark=node.start_mark)
        return Text(node.value, node.start_mark.line + 1)

    def _entry(self, node: yaml.MappingNode, depth: int) -> Entry:
        entry = Entry()
        entry.line = node.start_mark.line + 1
        typed = set()
        for key, value_node in node.value:
            value = self.unfold(value_node, depth + 1)
            if not isinstance(key, yaml.ScalarNode) or "\0" in key.value:
                raise yaml.MarkedYAMLError(problem="a key is not text", problem_mark=key.start_mark)
            if key.tag.endswith(":merge"):
                for merged in value if isinstance(value, list) else [value]:
                    if isinstance(merged, Entry):
                        entry.update({k: v for k, v in merged.items() if k not in entry})
            else:
                name = Text(key.value, key.start_mark.line + 1)
                if name in typed and entry[name] != value:
                    entry.repeated += (name,)
                typed.add(name)
                entry[name] = value
        return entry

"""The grammar of `models.wrm`: trees of tags and types, laid out in columns."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from n3c_assets.core.errors import InputError

DEEPEST_MODEL = 100
# The tags under a UNIQUE each know all the others.
MOST_WORDS = 10_000
# In lower case, as ACeDB knows them in any.
VALUE_TYPES = {"int": "int", "float": "float", "datetype": "date", "text": "text", "?text": "text"}
_FLAGS = {"UNIQUE", "REPEAT", "COORD", "ENUM", "FILL_DEFAULT"}
_XREFS = {"XREF", "OUTXREF", "YESXREF", "INXREF", "NOXREF"}
_WORD = re.compile(r"[?#]?\w[\w.+-]*")
# One slash starts a comment here, and a query after @ only tells ACeDB's display what to attach.
_NOT_MODEL = re.compile(r"/|(?<=\s)@")


@dataclass(eq=False)
class Branch:
    """A word of a model, its modifiers, and the words to its right."""

    word: str
    line: int
    children: list["Branch"] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    xref: str = ""
    xref_tag: str = ""
    alias: str = ""
    enum_alias: str = ""

    @property
    def is_value(self) -> bool:
        return self.word.lower() in VALUE_TYPES or self.word.startswith("?")

    @property
    def is_hash(self) -> bool:
        return self.word.startswith("#")

    @property
    def tags(self) -> list["Branch"]:
        return [child for child in self.children if not (child.is_value or child.is_hash)]

    @property
    def is_annotated(self) -> bool:
        return bool(self.alias) or "ENUM" in self.flags or self.xref not in ("", "XREF")

    def descendants(self) -> Iterator["Branch"]:
        for child in self.children:
            yield child
            yield from child.descendants()


def parse_models(text: str) -> list[Branch]:
    """The root of each model."""
    roots: list[Branch] = []
    path: list[tuple[int, Branch]] = []
    sizes: Counter[Branch] = Counter()
    for number, line in enumerate(text.split("\n"), 1):
        content = _NOT_MODEL.split(line, 1)[0].expandtabs(8)
        words = [(match.start(), match[0]) for match in re.finditer(r"\S+", content)]
        if not words:
            continue
        column, first = words[0]
        if column == 0:
            if first[0] not in "?#" or not _WORD.fullmatch(first):
                raise model_error(number, f"a model starts with ?Class or #Hash, not {first[:40]}")
            roots.append(Branch(first, number))
            path = [(0, roots[-1])]
            words = words[1:]
        elif first not in _FLAGS | _XREFS:
            _return_to_column(path, column, number)
        elif not path:
            raise model_error(number, f"{first} stands before the first model")
        _extend(path, iter(words), number)
        sizes[roots[-1]] += len(words)
        if sizes[roots[-1]] > MOST_WORDS:
            raise model_error(number, f"{roots[-1].word} has more than {MOST_WORDS:,} words")
    if not roots:
        raise InputError("The models file defines no class.", "Give ACeDB's wspec/models.wrm.")
    return roots


def model_error(line: int, problem: str) -> InputError:
    return InputError(f"Line {line} of the models: {problem}.", "Correct the models file.")


def _return_to_column(path: list[tuple[int, Branch]], column: int, line: int) -> None:
    """Shorten the path to the parent of the word that starts in this column."""
    columns = [start for start, _ in path]
    if column in columns:
        del path[columns.index(column) :]
    elif not path or column < columns[-1]:
        raise model_error(line, f"no word above starts in column {column + 1}")


def _extend(path: list[tuple[int, Branch]], words: Iterator[tuple[int, str]], line: int) -> None:
    for column, word in words:
        last = path[-1][1]
        if word in _FLAGS:
            last.flags.add(word)
        elif word in _XREFS:
            last.xref, last.xref_tag = word, next(words, (0, ""))[1]
            if not last.xref_tag:
                raise model_error(line, f"{word} lacks the tag at the other end")
        elif word.startswith("^") and _WORD.fullmatch(word[1:]):
            if "ENUM" in last.flags:
                last.enum_alias = word[1:]
            else:
                last.alias = word[1:]
        elif not _WORD.fullmatch(word):
            raise model_error(line, f"{word[:40]} is not a tag, a type or a modifier")
        elif len(path) > DEEPEST_MODEL:
            raise model_error(line, f"the model is more than {DEEPEST_MODEL} words deep")
        else:
            last.children.append(Branch(word, line))
            path.append((column, last.children[-1]))

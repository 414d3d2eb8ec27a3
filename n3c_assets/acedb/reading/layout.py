"""The grammar of a tag line: which of its tokens are tags, and which are values of what."""

from typing import NamedTuple

from n3c_assets.acedb.models import Attribute, Model, Slot
from n3c_assets.acedb.models.schema import Tag, Tags
from n3c_assets.acedb.reading.syntax import LineError, Token
from n3c_assets.acedb.reading.values import shown

# Hashes may embed themselves, so a line could nest without end.
DEEPEST_LINE = 50


class Part(NamedTuple):
    """A tag with its values. The parts of a line lead from the object through its components."""

    attribute: Attribute
    # The enumeration's value that the tags spell, if any.
    choice: str
    # Each value's slot and token.
    values: tuple[tuple[Slot, int], ...]
    # The token whose stamp dates the choice and each value, or else the tag. -1 means none.
    stamps: tuple[int, ...]


class Layout(NamedTuple):
    parts: tuple[Part, ...]
    deletes: bool = False
    # The part, and the position among its values, that -R stood before.
    replaces: tuple[int, int] | None = None
    # The token with the text of a -C comment.
    comment: int | None = None


def lay_out(model: Model, tokens: list[Token]) -> Layout:
    words = [word for word, _ in tokens]
    dated_by = _dating_tokens(tokens)
    deletes = words[0] == "-D"
    parts: list[Part] = []
    tags, at, replaces = model.tags, int(deletes), None
    while at < len(words) and words[at] != "-C":
        tag, tag_at, at = _last_tag(tags, words, at, model, parts)
        values, at, replaced = _values(tag, words, at)
        if replaced is not None:
            replaces = (len(parts), replaced + bool(tag.choice))
        dated = [tag_at] * (bool(tag.choice) or not values) + [token for _, token in values]
        parts.append(Part(tag.attribute, tag.choice, values, tuple(dated_by[t] for t in dated)))
        tags = tag.after
        if len(parts) > DEEPEST_LINE:
            raise LineError(f"It passes through more than {DEEPEST_LINE} hashes")
    if deletes and not parts:
        raise LineError("A tag is missing after -D")
    comment = comment_token(words, at) if at < len(words) else None
    return Layout(tuple(parts), deletes, replaces, comment)


def comment_token(words: list[str], at: int) -> int:
    if len(words) != at + 2:
        raise LineError("-C takes one text, and only a stamp may follow it")
    return at + 1


def _dating_tokens(tokens: list[Token]) -> list[int]:
    """A token without a stamp is as old as the next token that has one."""
    dated_by, following = [-1] * len(tokens), -1
    for at in range(len(tokens) - 1, -1, -1):
        dated_by[at] = following = at if tokens[at][1] else following
    return dated_by


def _last_tag(
    tags: Tags, words: list[str], at: int, model: Model, parts: list[Part]
) -> tuple[Tag, int, int]:
    """Follow a run of tags, each somewhere below the one before.

    Gives the last, its token, and the next token.
    """
    tag, tag_at = tags[words[at]], at
    if tag is None:
        if not parts:
            raise LineError(f"{shown(words[at])} is not a tag of {model.name}")
        problem = "is not a tag of the hash" if tags else "is past the end of the model"
        raise LineError(f"{shown(words[at])} {problem} after {parts[-1].attribute.tags[-1]}")
    at += 2 if not parts and words[at + 1 : at + 2] == [":"] else 1
    while tag.below and at < len(words):
        word = words[at]
        lower = None if tag.slots and word[0] == '"' else tag.below[word]
        if lower is None:
            if not tag.slots and not tag.after and word != "-C":
                raise LineError(f"{shown(word)} is not a tag under {tag.word}")
            break
        tag, tag_at, at = lower, at, at + 1
    return tag, tag_at, at


def _values(
    tag: Tag, words: list[str], at: int
) -> tuple[tuple[tuple[Slot, int], ...], int, int | None]:
    """A tag's values, the next token, and the position of any -R."""
    values: list[tuple[Slot, int]] = []
    last, replaced = len(tag.slots) - 1, None
    while tag.slots and at < len(words) and words[at] != "-C":
        word = words[at]
        if len(values) > last and (not tag.attribute.repeats or word.lower() in tag.after):
            break
        if word == "-O":
            raise LineError("A stamp is missing after -O")
        if word == "-R" and at + 1 < len(words):
            replaced = len(values)
        else:
            values.append((tag.slots[min(len(values), last)], at))
        at += 1
    return tuple(values), at, replaced

"""Taking values of the expected form out of YAML entries, and noting those of another form."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Any

from n3c_assets.search.language.problems import Problems
from n3c_assets.search.language.tree import Entry, Text


class EntryReader:
    def __init__(self, problems: Problems) -> None:
        self.problems = problems

    def check_keys(self, entry: Entry, valid: Collection[str]) -> None:
        """A misspelt key would silently lose fields; one that is merely foreign is harmless."""
        for key in entry.repeated:
            self.problems.warn(key, f"{key} stands twice here, and only the last is used.")
        for key in entry:
            if key in valid:
                continue
            if key.endswith("props") or get_close_matches(key.lower(), valid, cutoff=0.75):
                self.problems.unknown(key, "a key here", valid)
            else:
                self.problems.warn(key, f"The key {key!r} means nothing here and is ignored.")

    def value(self, entry: Entry, key: str) -> Any:
        return entry.get(Text(key))

    def text(self, entry: Entry, key: str, *, required: bool = False) -> Text | None:
        value = self.value(entry, key)
        if isinstance(value, Text) and value.strip():
            return Text(value.strip(), value.line)
        if isinstance(value, list | Entry):
            self.problems.mistake(_place(entry, key), f"{key} must be a single value.")
        elif required:
            self.problems.mistake(entry, f"This entry needs {key}.")
        return None

    def choice(
        self, entry: Entry, key: str, valid: Collection[str], *, required: bool = False
    ) -> str:
        text = self.text(entry, key, required=required)
        if text and text.lower() not in valid:
            self.problems.unknown(text, f"a value of {key}", valid)
            return ""
        return text.lower() if text else ""

    def entry(self, entry: Entry, key: str) -> Entry:
        value = self.value(entry, key)
        if value is not None and not isinstance(value, Entry):
            self.problems.mistake(_place(entry, key), f"{key} must hold `key: value` pairs.")
        return value if isinstance(value, Entry) else Entry()

    def entries(
        self, entry: Entry, key: str, valid: Collection[str] | None = None
    ) -> Iterator[Entry]:
        """The entries of a list. One entry may stand without its dash."""
        value = self.value(entry, key)
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, Entry):
                if valid:
                    self.check_keys(item, valid)
                yield item
            elif item is not None:
                place = item if isinstance(item, Text) else _place(entry, key)
                self.problems.mistake(place, f"Each item of {key} must hold `key: value` pairs.")


def _place(entry: Entry, key: str) -> Text:
    return next(name for name in entry if name == key)

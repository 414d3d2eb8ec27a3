"""Real names for `__ALLOCATE__` and `__ASSIGN__` labels, from a counter for each class."""

import re
from collections.abc import Callable
from typing import NamedTuple

from n3c_assets.acedb.models import Model
from n3c_assets.acedb.reading.lines import ALLOCATING, Name
from n3c_assets.acedb.reading.syntax import LineError
from n3c_assets.acedb.settings import NAME_TEMPLATE, AceSettings
from n3c_assets.acedb.store.database import Database
from n3c_assets.core.engine import scalar
from n3c_assets.core.sql import literal


class Minted(NamedTuple):
    label: str
    model: Model
    name: str


class Mint:
    """The labels of one file. They are scoped by basis-t, the last transaction before it."""

    def __init__(self, database: Database) -> None:
        self._database = database
        templates = database.project.settings(AceSettings).name_templates
        self._templates = {name.lower(): template for name, template in templates.items()}
        self.basis_t = scalar(database.connection, "SELECT coalesce(max(tx), 0) FROM transactions")
        self.minted: list[Minted] = []
        self._by_label: dict[str, Minted] = {}
        self._counters: dict[Model, int] = {}

    def real_name(self, name: Name, *, is_header: bool, is_taken: Callable[[Name], bool]) -> Name:
        model, text = name
        if not text.startswith(ALLOCATING):
            return name
        label = text.split("__", 2)[2]
        if not label and not is_header:
            raise LineError(f"{text} needs a label to be used as a value")
        minted = self._by_label.get(label) if label else None
        if minted is None:
            minted = self._by_label[label] = Minted(label, model, self._next(model, is_taken))
            self.minted.append(minted)
        if minted.model is not model:
            raise LineError(f"The label {label} already names a {minted.model.name}")
        return model, minted.name

    def _next(self, model: Model, is_taken: Callable[[Name], bool]) -> str:
        template = self._templates.get(model.name.lower())
        if template is None:
            raise LineError(
                f"{model.name} has no counter: add it to ace.name_templates in n3c.toml"
            )
        state = self._database.state
        if model not in self._counters:
            stored = state.counters.get(model.name, 0)
            self._counters[model] = max(stored, self._highest_used(model, template))
        self._counters[model] += 1
        while is_taken((model, template % self._counters[model])):
            self._counters[model] += 1
        self._database.update(counters=state.counters | {model.name: self._counters[model]})
        return template % self._counters[model]

    def _highest_used(self, model: Model, template: str) -> int:
        """Names of deleted and renamed objects count too, so that none is used again."""
        before, _, after = NAME_TEMPLATE.findall(template)[0]
        pattern = literal(f"(?i)^{re.escape(before)}(\\d{{1,18}}){re.escape(after)}$")
        number = f"try_cast(regexp_extract(name, {pattern}, 1) AS BIGINT)"
        query = f"SELECT coalesce(max({number}), 0) FROM _names WHERE class = {literal(model.name)}"
        return int(scalar(self._database.connection, query))

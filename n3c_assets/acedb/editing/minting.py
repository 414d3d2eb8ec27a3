"""Real names for `__ALLOCATE__` and `__ASSIGN__` labels, from a counter for each class."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

from n3c_assets.acedb.models import Model
from n3c_assets.acedb.reading.lines import Name
from n3c_assets.acedb.reading.syntax import LineError
from n3c_assets.acedb.settings import NAME_TEMPLATE, AceSettings
from n3c_assets.acedb.store.database import Database
from n3c_assets.core.engine import scalar
from n3c_assets.core.sql import literal


class Minted(NamedTuple):
    label: str
    model: Model
    name: str
    temp_id: str


class Mint:
    """A label holds throughout its file. Its scope is basis-t, the last transaction before that."""

    def __init__(self, database: Database) -> None:
        self._database = database
        templates = database.project.settings(AceSettings).name_templates
        self._templates = {name.lower(): template for name, template in templates.items()}
        self.minted: list[Minted] = []
        self._session = ""
        self._basis_t = self._last_tx = 0
        self._by_label: dict[str, Minted] = {}
        self._mentioned: set[Name] = set()
        # By class, the highest number in use: among stored names, and among those given since.
        self._stored: dict[Model, int] = {}
        self._given: dict[Model, int] = defaultdict(int)
        self.catch_up()

    def catch_up(self) -> None:
        """Take note of the names and transactions that a dump has added."""
        self._last_tx = scalar(self._database.connection, "SELECT max(tx) FROM transactions") or 0
        self._stored = {}

    def open(self, session: str, mentioned: Iterable[Name]) -> None:
        """Begin a text. No name that it mentions is minted."""
        if session != self._session:
            self._session, self._basis_t, self._by_label = session, self._last_tx, {}
        self._mentioned |= {(m, m.fold(name)) for m, name in mentioned if self._template(m)}

    def close(self, tx: int, in_use: Iterable[Name]) -> None:
        self._last_tx = max(self._last_tx, tx)
        for model, name in in_use:
            template = self._template(model)
            if template and (match := re.match(_pattern(template), name)):
                self._given[model] = max(self._given[model], int(match[1]))

    def real_name(self, name: Name, *, is_header: bool) -> Name:
        model, text = name
        label = text.split("__", 2)[2]
        if not label and not is_header:
            raise LineError(f"{text} needs a label to be used as a value")
        minted = self._by_label.get(label) if label else None
        if minted is None:
            temp_id = f"{self._basis_t}:{label or f'#{len(self.minted)}'}"
            minted = self._by_label[label] = Minted(label, model, self._next(model), temp_id)
            self.minted.append(minted)
        if minted.model is not model:
            raise LineError(f"The label {label} already names a {minted.model.name}")
        return model, minted.name

    def _template(self, model: Model) -> str:
        return self._templates.get(model.name.lower(), "")

    def _next(self, model: Model) -> str:
        if not (template := self._template(model)):
            raise LineError(
                f"{model.name} has no counter: add it to ace.name_templates in n3c.toml"
            )
        if model not in self._stored:
            self._stored[model] = self._highest_used(model)
        counters = self._database.state.counters
        number = max(counters.get(model.name, 0), self._stored[model], self._given[model]) + 1
        while (model, model.fold(template % number)) in self._mentioned:
            number += 1
        self._database.update(counters=counters | {model.name: number})
        return template % number

    def _highest_used(self, model: Model) -> int:
        """Names of deleted and renamed objects count too, so that none is used again."""
        pattern = literal(_pattern(self._template(model)))
        number = f"try_cast(regexp_extract(name, {pattern}, 1) AS BIGINT)"
        query = f"SELECT coalesce(max({number}), 0) FROM _names WHERE class = {literal(model.name)}"
        return int(scalar(self._database.connection, query))


@cache
def _pattern(template: str) -> str:
    before, _, after = NAME_TEMPLATE.findall(template)[0]
    return f"(?i)^{re.escape(before)}([0-9]{{1,18}}){re.escape(after)}$"

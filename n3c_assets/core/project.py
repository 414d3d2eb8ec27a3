"""A project: the folder with `n3c.toml`, the lake, the secrets and the Dagster instance."""

import os
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import SecretStr

from n3c_assets.core import engine
from n3c_assets.core.domains import domain_modules
from n3c_assets.core.errors import InputError
from n3c_assets.core.lake import Lake, LocalStore
from n3c_assets.core.settings import (
    CORE_SECTIONS,
    ComputeSettings,
    LakeSettings,
    Section,
    nearest,
)

SETTINGS_FILE = "n3c.toml"
SectionT = TypeVar("SectionT", bound=Section)


def all_sections() -> list[type[Section]]:
    domains = domain_modules("{}.settings")
    return [*CORE_SECTIONS, *(section for module in domains for section in module.SECTIONS)]


def default_home() -> Path:
    return Path(os.environ.get("N3C_HOME") or ".").expanduser().resolve()


@dataclass(frozen=True)
class Project:
    """Everything a task needs to find its data. Small, picklable and free of secrets."""

    home: Path
    document: Mapping[str, Any]

    @classmethod
    def open(cls, home: Path | str | None = None) -> Self:
        """Open the project in `home`, else in `N3C_HOME`, else in the current folder."""
        folder = Path(home).expanduser().resolve() if home else default_home()
        path = folder / SETTINGS_FILE
        try:
            document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        except (FileNotFoundError, NotADirectoryError):
            raise InputError(
                f"There is no project in {folder}.",
                "Create one with `n3c init DIR`, and name it with `-C DIR` or N3C_HOME.",
            ) from None
        except ValueError as error:
            raise InputError(f"{path} is not UTF-8 TOML: {error}.", "Correct the file.") from None
        sections = {section.table: section for section in all_sections()}
        for table in document:
            if table not in sections:
                raise InputError(
                    f"{path} has an unknown table [{table}]{nearest(table, sections)}.",
                    f"The tables are {', '.join(sections)}.",
                )
            sections[table].load(document)
        return cls(folder, document)

    @classmethod
    def create(cls, home: Path, settings: Mapping[str, Mapping[str, Any]] | None = None) -> Self:
        """Create a project whose `n3c.toml` lists every setting, with `settings` in force."""
        if (home / SETTINGS_FILE).exists():
            raise InputError(f"{home} already holds a project.", "Choose another folder.")
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / "secrets").mkdir(mode=0o700, exist_ok=True)
        tables = [s.template((settings or {}).get(s.table, {})) for s in all_sections()]
        heading = (
            "## Remove the # before a setting to change it. N3C_<TABLE>__<KEY> overrides it.\n"
        )
        (home / SETTINGS_FILE).write_text("\n".join([heading, *tables]), encoding="utf-8")
        return cls.open(home)

    @classmethod
    @contextmanager
    def temporary(cls) -> Iterator[Self]:
        """A private project with default settings, for commands that need none of their own."""
        with tempfile.TemporaryDirectory(prefix="n3c-") as folder:
            project = cls(Path(folder), {})
            # An N3C_LAKE__ variable must not send throwaway work into the real lake.
            project.__dict__["lake"] = Lake(LocalStore(Path(folder) / "lake"))
            yield project

    def settings(self, section: type[SectionT]) -> SectionT:
        return section.load(self.document)

    def path(self, setting: str | Path) -> Path:
        """Resolve a path from the settings, where relative means inside the project."""
        return self.home / Path(setting).expanduser()

    def secret(self, name: str) -> SecretStr | None:
        """Read `N3C_<NAME>`, else the file that `N3C_<NAME>_FILE` names, else `secrets/<name>`."""
        variable = f"N3C_{name.upper()}"
        if value := os.environ.get(variable):
            return SecretStr(value)
        named = os.environ.get(f"{variable}_FILE")
        try:
            text = self.path(named or f"secrets/{name}").read_text(encoding="utf-8-sig")
        except FileNotFoundError:
            if named:
                raise InputError(
                    f"{variable}_FILE names {named}, which does not exist.", "Correct the path."
                ) from None
            return None
        return SecretStr(text.rstrip("\r\n")) if text.strip() else None

    def store_secret(self, name: str, value: str) -> None:
        """Write `secrets/<name>`, whole or not at all, for its owner alone."""
        folder = self.path("secrets")
        folder.mkdir(mode=0o700, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:
            draft.write(f"{value}\n")
            draft.flush()
            os.fsync(draft.fileno())
        Path(draft.name).replace(folder / name)

    @cached_property
    def lake(self) -> Lake:
        return Lake(LocalStore(self.path(self.settings(LakeSettings).location)))

    @cached_property
    def compute(self) -> ComputeSettings:
        return self.settings(ComputeSettings)

    def connect(self) -> AbstractContextManager[engine.Connection]:
        """A DuckDB connection with a catalogue of its own, within the run's memory limit."""
        return engine.connect(self.compute, self.lake.store.scratch_root)

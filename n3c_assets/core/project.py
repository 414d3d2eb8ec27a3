"""A project: the folder with `n3c.toml`, the lake, the secrets and the Dagster instance."""

import os
import tempfile
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import SecretStr

from n3c_assets.core import engine
from n3c_assets.core.domains import domain_modules
from n3c_assets.core.errors import InputError, cluster_extra
from n3c_assets.core.lake import Lake, LocalStore
from n3c_assets.core.settings import (
    CORE_SECTIONS,
    ClusterSettings,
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


@dataclass(frozen=True, eq=False)
class Project:
    """Everything a task needs to find its data. Small, picklable and free of secrets."""

    home: Path
    document: Mapping[str, Any]
    # Throwaway work stays on this machine, whatever the N3C_ variables say.
    is_temporary: bool = False

    def __reduce__(self) -> tuple[type[Self], tuple[Path, Mapping[str, Any], bool]]:
        """Leave out the cached properties, which hold secrets and connections."""
        return type(self), (self.home, self.document, self.is_temporary)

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
            yield cls(Path(folder), {}, is_temporary=True)

    def settings(self, section: type[SectionT]) -> SectionT:
        return section.load(self.document)

    def path(self, setting: str | Path) -> Path:
        """Resolve a path from the settings, where relative means inside the project."""
        return self.home / Path(setting).expanduser()

    def secret(self, name: str) -> SecretStr | None:
        """Read `N3C_<NAME>`, else the file that `N3C_<NAME>_FILE` names, else `secrets/<name>`."""
        value = self._read_secret(name)
        if value:
            self.secrets_in_use[name] = value
        return value

    @cached_property
    def secrets_in_use(self) -> dict[str, SecretStr]:
        """The secrets read so far, which are those that tasks on a cluster are lent."""
        return {}

    def _read_secret(self, name: str) -> SecretStr | None:
        variable = f"N3C_{name.upper()}"
        if value := os.environ.get(variable):
            return SecretStr(value)
        named = os.environ.get(f"{variable}_FILE")
        try:
            text = (self.home / Path(named or f"secrets/{name}").expanduser()).read_text(
                "utf-8-sig"
            )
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
        if self.is_temporary:
            return Lake(LocalStore(self.home / "lake"))
        settings = self.settings(LakeSettings)
        if not settings.is_s3:
            return Lake(LocalStore(self.home / Path(settings.location).expanduser()))
        with cluster_extra("A lake on S3"):
            from n3c_assets.core.lake.s3 import S3Store, find_credentials
        credentials = find_credentials(settings, self._read_secret)
        return Lake(S3Store(settings, credentials, self.home / Path(settings.cache).expanduser()))

    def read_ahead(self, names: list[str]) -> Self:
        """A copy for a report on many datasets, which reads them together and only now."""
        copy, found = replace(self), self.lake.currents(names)
        copy.__dict__["lake"] = Lake(self.lake.store, {name: found.get(name) for name in names})
        return copy

    @cached_property
    def cluster(self) -> ClusterSettings | None:
        """The cluster that tasks go to, if there is one."""
        settings = None if self.is_temporary else self.settings(ClusterSettings)
        return settings if settings and settings.scheduler else None

    @cached_property
    def compute(self) -> ComputeSettings:
        return self.settings(ComputeSettings)

    def connect(self) -> AbstractContextManager[engine.Connection]:
        """A DuckDB connection with a catalogue of its own, within the run's memory limit."""
        return engine.connect(self.compute, self.lake.store.scratch_root)

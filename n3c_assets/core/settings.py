"""Settings: one class per table of `n3c.toml`, overridden by `N3C_<TABLE>__<KEY>` variables."""

import os
import textwrap
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, ClassVar, Self

import tomli_w
from pydantic import ByteSize, Field, ValidationError
from pydantic_core import to_jsonable_python
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from n3c_assets.core.errors import InputError


class Section(BaseSettings):
    """One table of `n3c.toml`. Its docstring and field descriptions are the user's reference."""

    model_config = SettingsConfigDict(extra="forbid", frozen=True)
    table: ClassVar[str]

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        variables = EnvSettingsSource(
            settings_cls, env_prefix=f"N3C_{cls.table}__", env_nested_delimiter="__"
        )
        return variables, init_settings

    @classmethod
    def load(cls, document: Mapping[str, Any]) -> Self:
        try:
            return cls(**document.get(cls.table, {}))
        except ValidationError as error:
            problems = "; ".join(cls._explain(problem) for problem in error.errors())
        except (SettingsError, TypeError) as error:
            problems = f"[{cls.table}] is not a table of settings ({error})"
        raise InputError(
            f"Wrong setting: {problems}.",
            f"Correct it in n3c.toml or in the N3C_{cls.table.upper()}__ variables.",
        )

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        place = ".".join(map(str, (cls.table, *problem["loc"])))
        if problem["type"] == "extra_forbidden":
            return f"{place} is unknown{nearest(str(problem['loc'][-1]), cls.model_fields)}"
        return f"{place}: {problem['msg']}"

    @classmethod
    def template(cls, values: Mapping[str, Any]) -> str:
        """This table as commented TOML, with only `values` in force."""
        lines = [*_comment(cls.__doc__ or ""), f"[{cls.table}]"]
        nested: dict[str, Any] = {}
        for name, field in cls.model_fields.items():
            lines += _comment(field.description or "")
            value = to_jsonable_python(
                values.get(name, field.get_default(call_default_factory=True))
            )
            entry = tomli_w.dumps({name: "" if value is None else value}).strip()
            if entry.startswith("[") or value == {}:
                nested |= {name: value} if name in values else {}
            else:
                lines.append(entry if name in values else textwrap.indent(entry, "# "))
        if nested:
            lines.append(tomli_w.dumps({cls.table: nested}).removeprefix(f"[{cls.table}]\n"))
        return "\n".join(lines) + "\n"


def _comment(text: str) -> list[str]:
    paragraphs = (textwrap.wrap(line.strip(), 96) for line in text.splitlines())
    return [f"## {line}" for paragraph in paragraphs for line in paragraph]


def nearest(name: str, valid: Iterable[str]) -> str:
    """A parenthesis that suggests the closest valid name, or nothing."""
    matches = get_close_matches(name, list(valid), n=1)
    return f" (did you mean {matches[0]}?)" if matches else ""


class LakeSettings(Section):
    """Where datasets are stored."""

    table = "lake"
    location: str = Field("lake", description="A folder, relative to the project.")


class ComputeSettings(Section):
    """How much of the machine one run may use."""

    table = "compute"
    threads: int = Field(0, ge=0, description="Cores to use; 0 means all.")
    memory_limit: ByteSize = Field(
        default="4GB",
        validate_default=True,
        description="Memory for one run. Larger work spills to the lake's scratch folder.",
    )

    @property
    def cores(self) -> int:
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        return self.threads or (len(usable) if usable else os.cpu_count() or 1)


class DropSettings(Section):
    """Where senders drop files. The secrets sftp_password and sftp_key_passphrase apply here."""

    table = "drop"
    location: str = Field(
        "drop", description="A folder relative to the project, or sftp://user@host:port/path."
    )
    known_hosts: str = Field(
        "~/.ssh/known_hosts", description="The file that holds the sFTP server's host key."
    )
    key_file: str = Field("", description="A private key for logging in to the sFTP server.")
    poll_seconds: float = Field(3600, gt=0, description="How often the folders are listed.")
    settle_seconds: float = Field(
        120, ge=0, description="How long a file must stay unchanged to count as fully uploaded."
    )
    timeout_seconds: float = Field(15, gt=0, description="How long to wait for the sFTP server.")


CORE_SECTIONS: tuple[type[Section], ...] = (LakeSettings, ComputeSettings, DropSettings)

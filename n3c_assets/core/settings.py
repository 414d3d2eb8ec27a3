"""Settings: one class per table of `n3c.toml`, overridden by `N3C_<TABLE>__<KEY>` variables."""

import os
import re
import textwrap
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

import tomli_w
from pydantic import ByteSize, Field, ValidationError, field_validator, model_validator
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
        return f"{place}: {problem['msg'].removeprefix('Value error, ')}"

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
    """Where datasets are stored. S3 takes the secrets s3_access_key_id and s3_secret_access_key."""

    table = "lake"
    location: str = Field(
        "lake", description="A folder, relative to the project, or s3://bucket/prefix."
    )
    endpoint: str = Field("", description="The https:// address of an S3 server not Amazon's.")
    region: str = Field("us-east-1", description="The bucket's region.")
    aws_credentials: bool = Field(
        False, description="Without the two secrets, use the machine's AWS role or profile."
    )
    cache: str = Field("cache", description="A private folder for copies of S3 files and scratch.")
    cache_size: ByteSize = Field(
        default="20GB",
        validate_default=True,
        description="Copies beyond this are removed, except those that running work reads.",
    )
    outage_seconds: float = Field(60, ge=0, description="How long to retry when S3 fails.")
    lease_seconds: float = Field(
        30, ge=1, description="How long a killed run's locks on S3 stay taken."
    )

    @property
    def is_s3(self) -> bool:
        return self.location.startswith("s3://")

    @field_validator("location")
    @classmethod
    def _folder_or_bucket(cls, location: str) -> str:
        if "://" in location and not re.fullmatch(r"s3://[\w.-]+(/[^?#]*)?", location):
            raise ValueError("give a folder or s3://bucket/prefix")
        return location

    @field_validator("endpoint")
    @classmethod
    def _plain_address(cls, endpoint: str) -> str:
        if endpoint and not re.fullmatch(r"https?://[^@?#\s]+", endpoint):
            raise ValueError("give https://host:port, with no credentials in it")
        return endpoint


class ComputeSettings(Section):
    """How much of the machine one run may use."""

    table = "compute"
    threads: int = Field(0, ge=0, description="Cores to use; 0 means all.")
    memory_limit: ByteSize = Field(
        default="4GB",
        validate_default=True,
        description="Memory for one run. Larger work spills to the lake's scratch folder.",
    )
    task_rows: int = Field(
        10_000_000,
        ge=1,
        description="Larger work is split into tasks of about this many rows. Without a cluster, "
        "a site is split only above twice that.",
    )

    @property
    def cores(self) -> int:
        usable = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else None
        return self.threads or (len(usable) if usable else os.cpu_count() or 1)


class ClusterSettings(Section):
    """A Dask cluster for the heavy stages. Its workers need n3c_assets and access to the lake."""

    table = "cluster"
    scheduler: str = Field("", description="tls://host:port. If empty, tasks run on this machine.")
    ca_file: str = Field(
        "secrets/dask-ca.pem", description="The authority that signed the cluster's certificates."
    )
    certificate_file: str = Field("secrets/dask.pem", description="This machine's certificate.")
    key_file: str = Field("secrets/dask.key", description="That certificate's private key.")
    allow_unencrypted: bool = Field(
        False, description="Accept tcp://host:port for a scheduler on another machine."
    )
    wait_seconds: float = Field(
        600, gt=0, description="How long tasks wait when the cluster has no worker."
    )

    @model_validator(mode="after")
    def _safe_address(self) -> Self:
        if self.scheduler and not re.fullmatch(r"(tls|tcp)://[^@/\s]+:\d+", self.scheduler):
            raise ValueError("give the scheduler as tls://host:port")
        url = urlsplit(self.scheduler)
        is_here = url.hostname in ("127.0.0.1", "::1", "localhost")
        if url.scheme == "tcp" and not is_here and not self.allow_unencrypted:
            raise ValueError(
                "anyone who reaches a tcp:// scheduler can read the lake through its workers, "
                "so use tls:// or set allow_unencrypted"
            )
        return self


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


CORE_SECTIONS: tuple[type[Section], ...] = (
    LakeSettings,
    ComputeSettings,
    ClusterSettings,
    DropSettings,
)

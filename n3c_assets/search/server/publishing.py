"""Replacing what Guppy reads: new versions are loaded in full, then all aliases move at once."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from n3c_assets.core.errors import InputError, N3cError, UnavailableError
from n3c_assets.search.documents import Index
from n3c_assets.search.server.bulk import load_documents
from n3c_assets.search.server.client import Server

# The key in an index's `_meta` that marks it as ours. Nothing without it is ever deleted.
_MARK = "n3c_assets"
_TIME_PREFIX = "time_"
# Replicas are left alone: the cluster's templates set them, and some clusters refuse to have none.
_WHILE_LOADING = {"refresh_interval": "-1", "translog.durability": "async"}
# The defaults are below what one patient's measurements, or a wide dictionary, can need.
_LIMITS = {"mapping.nested_objects.limit": 1_000_000, "mapping.nested_fields.limit": 1_000}
_DEFAULT_FIELD_LIMIT = 1_000
_CONFIG_FIELDS = {"timestamp": {"type": "date"}, "array": {"type": "keyword"}}


@dataclass(frozen=True)
class _Physical:
    name: str
    aliases: frozenset[str]
    fingerprint: str | None

    def version_of(self, alias: str) -> int:
        match = re.fullmatch(rf"{re.escape(alias)}_(\d+)", self.name)
        return int(match[1]) if match else -1

    @property
    def has_served(self) -> bool:
        return any(alias.startswith(_TIME_PREFIX) for alias in self.aliases)


def _config_alias(name: str) -> str:
    return f"{name}-array-config"


def _aliases(names: Iterable[str]) -> list[str]:
    return [alias for name in names for alias in (name, _config_alias(name))]


def _survey(server: Server, alias: str) -> list[_Physical]:
    """The indices that have this alias, or are named like versions of it."""
    path = f"/{alias},{alias}_*?ignore_unavailable=true&expand_wildcards=open,closed"
    return [
        _Physical(name, frozenset(found["aliases"]), found["mappings"].get("_meta", {}).get(_MARK))
        for name, found in server.request("GET", path).items()
    ]


def is_serving(server: Server, names: Iterable[str], fingerprint: str) -> bool:
    return all(
        [index.fingerprint for index in _survey(server, alias) if alias in index.aliases]
        == [fingerprint]
        for alias in _aliases(names)
    )


def publish(server: Server, indices: list[Index], fingerprint: str, changed_at: datetime) -> None:
    """A failure leaves the old versions serving."""
    stamp = changed_at.astimezone(UTC)
    created: dict[str, str] = {}
    try:
        for index in indices:
            created[index.name] = _create(server, index.name, index.schema.body, fingerprint)
            load_documents(server, created[index.name], index)
            _finish(server, created[index.name], index.documents, fingerprint)
            alias = _config_alias(index.name)
            body = {"mappings": {"properties": _CONFIG_FIELDS}}
            created[alias] = _create(server, alias, body, fingerprint)
            config = {
                "timestamp": stamp.isoformat(timespec="seconds"),
                "array": index.schema.arrays,
            }
            server.request("PUT", f"/{created[alias]}/_doc/{index.name}", config)
            _finish(server, created[alias], 1, fingerprint)
    except BaseException:
        # What cannot be removed now is removed after the next load that succeeds.
        with suppress(N3cError):
            for name in created.values():
                server.request_once("DELETE", f"/{name}?ignore_unavailable=true")
        raise
    time_alias = f"{_TIME_PREFIX}{stamp:%Y%m%dT%H%M%SZ}"
    server.patiently(lambda: _swap(server, [index.name for index in indices], created, time_alias))


def _create(server: Server, alias: str, body: dict[str, Any], fingerprint: str) -> str:
    existing = _survey(server, alias)
    if any(index.name == alias for index in existing):
        raise InputError(
            f"{alias} is an index on {server.address}, so it cannot become an alias.",
            "Delete that index, or choose another name in the mapping.",
        )
    number = max((index.version_of(alias) for index in existing), default=-1) + 1
    fields = json.dumps(body).count('"type":') + _DEFAULT_FIELD_LIMIT
    request = {
        "settings": {"index": _WHILE_LOADING | _LIMITS | {"mapping.total_fields.limit": fields}},
        "mappings": body["mappings"] | {"_meta": {_MARK: fingerprint}},
    }
    taken = ("resource_already_exists_exception",)
    while server.request("PUT", f"/{alias}_{number}", request, allow=taken) is None:
        number += 1
    return f"{alias}_{number}"


def _finish(server: Server, name: str, documents: int, fingerprint: str) -> None:
    server.request("POST", f"/{name}/_flush")
    server.request("PUT", f"/{name}/_settings", {"index": dict.fromkeys(_WHILE_LOADING)})
    server.request("POST", f"/{name}/_refresh")
    held = server.request("GET", f"/{name}/_count")["count"]
    # If the index was deleted meanwhile, loading has made an untyped one in its place.
    is_ours = any(i.name == name and i.fingerprint == fingerprint for i in _survey(server, name))
    if held != documents or not is_ours:
        raise UnavailableError(
            f"{name} holds {held:,} of {documents:,} documents, or was replaced while loading.",
            "Run again; what the server was serving is unchanged.",
        )


def _swap(server: Server, names: list[str], created: dict[str, str], time_alias: str) -> None:
    actions = []
    for name in names:
        shared = f"{name.partition('_')[0]}_array-config"
        for alias, more in ((name, []), (_config_alias(name), [shared])):
            for old in _survey(server, alias):
                if old.name != created[alias] and (
                    alias in old.aliases or old.version_of(alias) >= 0
                ):
                    held = sorted(old.aliases & {alias, *more})
                    actions += [{"remove": {"index": old.name, "alias": each}} for each in held]
            for each in (alias, *more, time_alias):
                actions.append({"add": {"index": created[alias], "alias": each}})
    server.request_once("POST", "/_aliases", {"actions": actions})


def remove_old_versions(server: Server, names: Iterable[str], keep: int) -> None:
    """Delete our own earlier versions beyond `keep`, and the remains of failed loads."""
    for alias in _aliases(names):
        versions = sorted(_survey(server, alias), key=lambda index: -index.version_of(alias))
        current = max((v.version_of(alias) for v in versions if alias in v.aliases), default=-1)
        earlier = [v for v in versions if v.fingerprint and 0 <= v.version_of(alias) < current]
        kept = [version for version in earlier if version.has_served][:keep]
        for version in earlier:
            if version not in kept and alias not in version.aliases:
                server.request("DELETE", f"/{version.name}?ignore_unavailable=true")


def remove_all_versions(server: Server, names: Iterable[str]) -> None:
    """Delete our own versions of these indices, also those that are serving."""
    for alias in _aliases(names):
        for version in _survey(server, alias):
            if version.fingerprint and version.version_of(alias) >= 0:
                server.request("DELETE", f"/{version.name}?ignore_unavailable=true")

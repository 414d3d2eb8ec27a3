"""The settings of a Tube deployment: its variables, `creds.json` and `user.yaml`."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from n3c_assets.core.errors import InputError
from n3c_assets.search.language.tree import read_text, read_tree

_LARGEST_USERS_BYTES = 40_000_000
_SYSTEM_FOLDERS = ("/usr/share/gen3/tube", "/var/www/tube", "/gen3/tube")


def find_file(name: str, beside: Path | None = None) -> Path | None:
    """A file in the folder of `beside`, else in the folders where Tube looks."""
    own = Path(os.environ.get("XDG_DATA_HOME") or "/usr/share") / "gen3" / "tube"
    folders = [*([beside.parent] if beside else []), own, *map(Path, _SYSTEM_FOLDERS)]
    return next((folder / name for folder in folders if (folder / name).is_file()), None)


def _is_on(value: object) -> bool:
    return str(value).lower() in ("true", "1", "yes")


def database(mapping: Path) -> tuple[str, str | None] | None:
    """The URL and password that the DB_ variables or `creds.json` give."""
    stored: Any = {}
    if path := find_file("creds.json", mapping):
        try:
            stored = dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError):
            raise InputError(f"{path} is not a JSON object.", "Correct the file.") from None

    def setting(name: str) -> str:
        return str(os.environ.get(name.upper()) or stored.get(name) or "")

    if not setting("db_host"):
        return None
    parameters = {
        "host": setting("db_host"),
        "port": setting("db_port"),
        "dbname": setting("db_database"),
        "user": setting("db_username"),
        # PGSSLMODE can ask for less than a verified server.
        "sslmode": os.environ.get("PGSSLMODE") or "verify-full" * _is_on(setting("db_use_ssl")),
    }
    query = "&".join(f"{k}={quote(v, safe='')}" for k, v in parameters.items() if v)
    return f"postgresql://?{query}", setting("db_password") or None


def server_url() -> str:
    """The URL that ES_URL, ES_PORT and ES_USE_SSL give, or nothing."""
    host, port = os.environ.get("ES_URL", ""), os.environ.get("ES_PORT") or "9200"
    if not host or "://" in host:
        return host
    is_secure = port == "443" or _is_on(os.environ.get("ES_USE_SSL"))
    return f"{'https' if is_secure else 'http'}://{host}:{port}"


def resource_overrides(path: Path | None) -> dict[str, str]:
    """The resource path of each project code that `user.yaml` names."""
    if path is None:
        return {}
    tree = read_tree(read_text(path, _LARGEST_USERS_BYTES), path.name)
    try:
        found = _resources(tree or {})
        return {code.strip(): resource.strip() for code, resource in found.items()}
    except (AttributeError, TypeError, KeyError):
        raise InputError(
            f"{path} is not a Gen3 user.yaml.", "Check its `users` and `authz`."
        ) from None


def _resources(document: Mapping[str, Any]) -> dict[str, str]:
    found = {}
    for user in (document.get("users") or {}).values():
        projects = (user or {}).get("projects") or []
        for project in projects if isinstance(projects, list) else [projects]:
            if project.get("resource"):
                found[project["auth_id"]] = project["resource"]
    rules = document.get("authz") or document.get("rbac") or {}
    return found | (rules.get("user_project_to_resource") or {})

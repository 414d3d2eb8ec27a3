"""The lake's storage on S3, or on any server with S3's conditional writes."""

import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from pydantic import SecretStr

from n3c_assets.core.errors import InputError
from n3c_assets.core.lake.bucket import Bucket, Credentials
from n3c_assets.core.lake.cache import FileCache
from n3c_assets.core.lake.lease import Lease
from n3c_assets.core.lake.store import Entry, Versioned
from n3c_assets.core.settings import LakeSettings

_REQUESTS_AT_ONCE = 16
_PROBE = "locks/conditional-writes"
_probed: set[LakeSettings] = set()


def find_credentials(
    settings: LakeSettings, secret: Callable[[str], SecretStr | None]
) -> Credentials | None:
    key_id, key = secret("s3_access_key_id"), secret("s3_secret_access_key")
    if key_id and key:
        return key_id, key
    if not settings.aws_credentials:
        raise InputError(
            f"There are no credentials for the lake {settings.location}.",
            "Give the secrets s3_access_key_id and s3_secret_access_key, to every worker too, "
            "or set lake.aws_credentials to use the machine's role.",
        )
    return None


class S3Store:
    """Objects in a bucket. DuckDB reads local copies of them."""

    def __init__(
        self, settings: LakeSettings, credentials: Credentials | None, cache_folder: Path
    ) -> None:
        self._settings = settings
        self._bucket = Bucket(settings, credentials)
        self._cache = FileCache(
            cache_folder, settings.cache_size, settings.endpoint + settings.location
        )
        self._leases: set[Lease] = set()

    @property
    def scratch_root(self) -> Path:
        return self._cache.scratch_root

    def read(self, key: str) -> Versioned | None:
        return self._bucket.get(key)

    def read_many(self, keys: list[str]) -> list[Versioned | None]:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return list(threads.map(self._bucket.get, keys))

    def swap(self, key: str, expected_tag: str | None, data: bytes) -> bool:
        self._require_conditional_writes()
        self._confirm_leases()
        return self._bucket.put_if(key, expected_tag, data) is not None

    def put(self, key: str, source: Path) -> None:
        self._bucket.upload(key, source)
        self._cache.keep(key, source)

    def fetch(self, key: str, size: int) -> Path:
        return self._cache.path(key, size, partial(self._bucket.download, key))

    def entries(self, prefix: str) -> Iterator[Entry]:
        return self._bucket.entries(prefix)

    def delete(self, key: str) -> None:
        self._confirm_leases()
        self._bucket.delete(key)
        self._cache.forget(key)

    def forget_deleted(self) -> None:
        self._cache.forget_all_but(lambda: (entry.key for entry in self.entries("data/")))

    @contextmanager
    def lock(self, name: str) -> Iterator[object]:
        self._require_conditional_writes()
        lease = Lease(self._bucket, name, self._settings.lease_seconds)
        lease.acquire()
        self._leases.add(lease)
        try:
            yield lease
        finally:
            self._leases.remove(lease)
            lease.release()

    def _confirm_leases(self) -> None:
        for lease in self._leases.copy():
            lease.confirm()

    def _require_conditional_writes(self) -> None:
        """Some servers ignore the conditions, and would lose updates in silence."""
        if self._settings in _probed:
            return
        for attempt, tag in enumerate((None, None, f'"{uuid.uuid4().hex}"')):
            if self._bucket.put_if(_PROBE, tag, uuid.uuid4().bytes) and attempt:
                raise InputError(
                    f"The server of {self._settings.location} ignores conditional writes.",
                    "Use one that honours If-Match and If-None-Match on PUT.",
                )
        _probed.add(self._settings)

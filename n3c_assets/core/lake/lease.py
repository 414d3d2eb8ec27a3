"""Locks made of compare-and-swap, for a store that has none of its own."""

import threading
import time
import uuid
from contextlib import suppress
from typing import TYPE_CHECKING

from n3c_assets.core.errors import N3cError, UnavailableError

if TYPE_CHECKING:
    from n3c_assets.core.lake.bucket import Bucket

_FREE = b"free"
_RENEWALS_PER_LEASE = 4


class Lease:
    """An object that its holder keeps rewriting. Whoever sees it stand still may take it over.

    No clocks are compared: the object says how many seconds a waiter must watch it for.
    """

    def __init__(self, bucket: "Bucket", name: str, seconds: float) -> None:
        self._bucket, self._name, self._seconds = bucket, name, seconds
        self._key = f"locks/{name}.lock"
        self._tag: str | None = None
        self._renewed_at = 0.0
        self._writing = threading.Lock()
        self._released = threading.Event()

    def acquire(self) -> None:
        watched_tag, watched_seconds, pause = "", 0.0, 0.01
        while True:
            found = self._bucket.get(self._key)
            if found and found.tag != watched_tag:
                watched_tag, watched_seconds = found.tag, 0.0
            is_free = (
                not found or found.data == _FREE or watched_seconds > float(found.data.split()[0])
            )
            if is_free and self._write(found.tag if found else None):
                break
            time.sleep(pause)
            # Only pauses count, and not an outage, during which the holder could not renew.
            watched_seconds += pause
            pause = min(2 * pause, 0.5)
        threading.Thread(target=self._keep_renewing, daemon=True).start()

    def confirm(self) -> None:
        """Raise unless the lease is still ours, as it may not be after a long stall."""
        with self._writing:
            if self._released.is_set():
                return
            if self._tag and time.time() - self._renewed_at > self._seconds / 2:
                self._write(self._tag)
            if not self._tag:
                raise UnavailableError(
                    f"This run stalled, and another has taken over its lock on {self._name}.",
                    "It published nothing further. Run it again.",
                )

    def release(self) -> None:
        # A lease that cannot be given back runs out by itself.
        with self._writing, suppress(N3cError):
            self._released.set()
            if self._tag:
                self._bucket.put_if(self._key, self._tag, _FREE)

    def _keep_renewing(self) -> None:
        while not self._released.wait(self._seconds / _RENEWALS_PER_LEASE):
            with self._writing, suppress(N3cError):
                if self._tag and not self._released.is_set():
                    self._write(self._tag)

    def _write(self, expected_tag: str | None) -> bool:
        started = time.time()
        data = f"{self._seconds} {uuid.uuid4().hex}".encode()
        self._tag = self._bucket.put_if(self._key, expected_tag, data)
        self._renewed_at = started
        return self._tag is not None

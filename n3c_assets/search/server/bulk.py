"""Loading documents in bulk. Each has its position as `_id`, so a repeat cannot duplicate it."""

import re
from collections import Counter, deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from n3c_assets.core.errors import DidNotPassError
from n3c_assets.core.tasks import progress
from n3c_assets.core.text import counted
from n3c_assets.search.documents import Index
from n3c_assets.search.server.client import BUSY_STATUSES, BusyError, Server

_BATCH_BYTES = 2_000_000
_SENDERS = 3
_FIELD = re.compile(r'field(?: \[|=")([\w. -]+)[\]"]')

# Documents by their position, from 1, which is also their line in the output of `--out`.
Batch = dict[int, bytes]


def load_documents(server: Server, target: str, index: Index) -> None:
    pending: deque[Future[int]] = deque()
    with (
        ThreadPoolExecutor(_SENDERS) as senders,
        progress(f"Loading {index.name}", index.documents) as advance,
    ):
        for batch in _batches(index):
            if len(pending) > _SENDERS:
                advance(pending.popleft().result())
            pending.append(senders.submit(_send, server, target, batch))
        for future in pending:
            advance(future.result())


def _batches(index: Index) -> Iterator[Batch]:
    position = 1
    for path in index.files():
        with path.open("rb") as file:
            while lines := file.readlines(_BATCH_BYTES):
                yield dict(enumerate(lines, position))
                position += len(lines)


def _send(server: Server, target: str, batch: Batch) -> int:
    size = len(batch)

    def attempt() -> None:
        nonlocal batch
        body = b"".join([b'{"index":{"_id":"%d"}}\n%b' % pair for pair in batch.items()])
        path = f"/{target}/_bulk?filter_path=errors,items.*.error,items.*.status"
        reply = server.request_once("POST", path, body)
        if not reply["errors"]:
            return
        items = zip(batch, (item["index"] for item in reply["items"]), strict=True)
        failed = {position: item for position, item in items if "error" in item}
        if refused := {p: i for p, i in failed.items() if i["status"] not in BUSY_STATUSES}:
            raise _refusal(target, refused)
        batch = {position: batch[position] for position in failed}
        raise BusyError(
            f"{server.address} stayed too busy to take {counted(len(batch), 'document')}.",
            "Check its load and its disk, and run again; what it was serving is unchanged.",
        )

    server.patiently(attempt)
    return size


def _refusal(target: str, refused: dict[int, Any]) -> DidNotPassError:
    """The server's reasons quote the values, so only their types and fields are shown."""
    causes: Counter[str] = Counter()
    for item in refused.values():
        field = _FIELD.search(str(item["error"].get("reason")).partition("Preview")[0])
        causes[item["error"]["type"] + (f" in field {field[1]}" if field else "")] += 1
    listed = ", ".join(f"{count} for {cause}" for cause, count in causes.most_common(5))
    return DidNotPassError(
        f"The server refused {counted(len(refused), 'document')} of {target}: {listed}. "
        f"The first is line {min(refused)} of the file that --out writes.",
        "Correct the data or the mapping and run again; what it was serving is unchanged.",
    )

"""Raw pages: a few thousand records each, compressed, as the lake keeps them."""

import re
from pathlib import PurePosixPath

from isal import igzip

from n3c_assets.core.lake import Lake, Record, StoredFile

_UID = re.compile(rb'<DocumentSummary\s[^>]*?uid="(\d+)"|<BioSample\s[^>]*?\bid="(\d+)"|'
                  rb"<(?:Id|PMID)\b[^>]*>\s*(\d+)")  # fmt: skip


class Page(Record):
    """Gzipped XML, or Parquet for a saved table. `file.rows` counts its records."""

    file: StoredFile
    # The database, and the saved file if there is one.
    database: str
    name: str
    first_line: int = 1
    # If some of its records were replaced or have left the query: the UIDs of the rest.
    only: tuple[int, ...] | None = None

    @property
    def is_table(self) -> bool:
        return self.file.key.endswith(".parquet")

    @property
    def records(self) -> int:
        return self.file.rows if self.only is None else len(self.only)


def store_page(lake: Lake, dataset: str, xml: bytes, records: int) -> StoredFile:
    stored = lake.put_bytes(dataset, igzip.compress(xml, compresslevel=1, mtime=0), ".gz")
    return stored.model_copy(update={"rows": records})


def page_name(file: StoredFile) -> str:
    return PurePosixPath(file.key).stem


def read_page(lake: Lake, page: Page) -> bytes:
    return bytes(igzip.decompress(lake.path(page.file).read_bytes()))


def uid_of(xml: bytes, start: int, end: int) -> int | None:
    found = _UID.search(xml, start, end)
    return int(found[found.lastindex or 0]) if found else None

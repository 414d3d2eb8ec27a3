"""Tables as Parquet files, and the folders that we write them into."""

import fcntl
from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from n3c_assets.core.errors import InputError
from n3c_assets.core.scratch import draft_folder

MAIN = "main"
_LISTING = ".written"
_GROUP_ROWS = 100_000
_GROUP_BYTES = 64 << 20


class Source(NamedTuple):
    """A table to work on: some columns of a Parquet file, in the file's order of rows."""

    path: Path
    # By column, the heading as its author wrote it, which need not be unique.
    headings: Mapping[str, str]
    # False where the input had none, and the headings are ours.
    has_header: bool = True

    @classmethod
    def of(cls, path: Path) -> Self:
        return cls(path, {name: name for name in pq.read_schema(path).names})

    @property
    def rows(self) -> int:
        return int(pq.read_metadata(self.path).num_rows)

    @property
    def schema(self) -> pa.Schema:
        stored = pq.read_schema(self.path)
        return pa.schema([_plain(stored.field(name)) for name in self.headings])

    def batches(self, rows: int = 0) -> Iterator[pa.Table]:
        names, schema = list(self.headings), self.schema
        try:
            with pq.ParquetFile(self.path, pre_buffer=False) as file:
                for batch in file.iter_batches(rows or batch_rows(len(names)), columns=names):
                    table = pa.table(batch).select(names)
                    yield table if table.schema == schema else table.cast(schema)
        except (pa.ArrowInvalid, OSError):
            raise InputError(f"{self.path.name} is damaged.", "Export it again.") from None


def _plain(field: pa.Field) -> pa.Field:
    """Categories and views are ways to store text."""
    if pa.types.is_dictionary(field.type):
        return field.with_type(field.type.value_type)
    return field.with_type(pa.string()) if pa.types.is_string_view(field.type) else field


def unused(stem: str, taken: Container[str]) -> str:
    """`stem`, or `stem_2` and so on if that name is taken."""
    names = chain([stem], (f"{stem}_{copy}" for copy in count(2)))
    return next(name for name in names if name not in taken)


def batch_rows(columns: int) -> int:
    return max(256, min(50_000, 5_000_000 // max(columns, 1)))


def column_types(schema: pa.Schema) -> dict[str, str]:
    """The lake's names for the types of our own tables."""
    names = {
        pa.int64(): "BIGINT",
        pa.float64(): "DOUBLE",
        pa.bool_(): "BOOLEAN",
        pa.date32(): "DATE",
        pa.list_(pa.string()): "VARCHAR[]",
    }
    return {
        field.name: next((name for kind, name in names.items() if kind == field.type), "VARCHAR")
        for field in schema
    }


class TableWriter:
    """Writes batches of any size as row groups of a good one."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        self._writer = pq.ParquetWriter(path, schema, compression="zstd", compression_level=1)
        self._waiting: list[pa.Table] = []
        self._waiting_rows = self._waiting_bytes = 0
        self.columns = len(schema)
        self.rows = self.bytes = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        with self._writer:
            if failure is None:
                self._flush()

    def write(self, table: pa.Table) -> None:
        self._waiting.append(table)
        self.rows += len(table)
        self.bytes += table.nbytes
        self._waiting_rows += len(table)
        self._waiting_bytes += table.get_total_buffer_size()
        if self._waiting_rows >= _GROUP_ROWS or self._waiting_bytes >= _GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._waiting_rows:
            self._writer.write_table(pa.concat_tables(self._waiting))
        self._waiting, self._waiting_rows, self._waiting_bytes = [], 0, 0


def written_to(folder: Path) -> list[Path]:
    """The files of the result that a folder holds."""
    listing = folder / _LISTING
    names = listing.read_text("utf-8").splitlines() if listing.exists() else []
    return [folder / Path(name).name for name in names]


@contextmanager
def output_folder(target: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """A folder to fill, whose files replace those of an earlier result in `target` when done."""
    sources, listing = {path.resolve() for path in inputs}, target / _LISTING

    def spare(paths: Iterable[Path]) -> None:
        for path in sources.intersection(map(Path.resolve, paths)):
            raise InputError(
                f"The result would replace its input, {path}.", "Choose another --out."
            )

    spare([target, target / f"{MAIN}.parquet"])
    with draft_folder(target) as draft:
        yield draft
        written = sorted(path.name for path in draft.iterdir())
        with listing.open("a", encoding="utf-8") as names:
            fcntl.flock(names, fcntl.LOCK_EX)
            replaced = [*written_to(target), *(target / file for file in written)]
            spare(replaced)
            # A kill must not leave files of two results, so the old ones go first.
            for path in replaced:
                path.unlink(missing_ok=True)
            names.truncate(0)
            names.write("\n".join(written))
            names.flush()
            for file in written:
                (draft / file).replace(target / file)

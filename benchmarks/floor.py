"""The floor: extract a zip with the standard library, and copy each CSV file to Parquet."""

import sys
import tempfile
import zipfile
from pathlib import Path

import duckdb


def main(archive):
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive) as opened:
        opened.extractall(folder)
        for path in Path(folder).rglob("*.csv"):
            duckdb.execute(f"COPY (FROM read_csv('{path}')) TO '{path}.parquet'")


if __name__ == "__main__":
    main(sys.argv[1])

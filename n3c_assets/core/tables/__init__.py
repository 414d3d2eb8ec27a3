"""The one reader of users' tables: delimited text, gzipped or not, xlsx and Parquet."""

from n3c_assets.core.tables.layout import Quoting
from n3c_assets.core.tables.reader import ReadOptions, read_rows, read_table, read_whole
from n3c_assets.core.tables.refused import refused_rows
from n3c_assets.core.tables.spellings import ColumnType, DateOrder
from n3c_assets.core.tables.stored import ReadTable, malformed_path

__all__ = [
    "ColumnType",
    "DateOrder",
    "Quoting",
    "ReadOptions",
    "ReadTable",
    "malformed_path",
    "read_rows",
    "read_table",
    "read_whole",
    "refused_rows",
]

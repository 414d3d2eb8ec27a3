"""The rows that were refused, with their text as it stands in the user's file."""

from pathlib import Path

from n3c_assets.core.engine import Connection
from n3c_assets.core.tables.plain import as_plain_text, is_parquet, line_batches, scratch_beside
from n3c_assets.core.tables.stored import ReadTable, malformed_path, parquet_scan


def refused_rows(
    connection: Connection, path: Path, target: Path, table: ReadTable, later: str | None = None
) -> str:
    """A query for the `line`, `raw` text and `reason` of every row that the reader refused.

    `later` is a query for the `line` and `reason` of further rows to include. The result is a
    temporary table that the next call replaces.
    """
    wanted = table.unread_reasons(target) + (f" UNION ALL ({later})" if later else "")
    connection.execute(
        f"""CREATE OR REPLACE TEMP TABLE wanted_lines AS SELECT line, _last_line, reason
        FROM ({wanted}) JOIN {table.all_rows(target)} ON line = _line"""
    )
    with scratch_beside(target) as scratch:
        if not connection.execute("FROM wanted_lines LIMIT 1").fetchall():
            raw = "SELECT line, '' AS raw, reason FROM wanted_lines"
        elif is_parquet(path):
            source = parquet_scan(path)
            raw = f"""SELECT line, to_json(sent)::VARCHAR AS raw, reason
                FROM {source} AS sent JOIN wanted_lines ON line = sent.file_row_number + 1"""
        else:
            _register_lines(connection, as_plain_text(path, scratch).path)
            raw = """SELECT line,
                    rtrim(string_agg(text, chr(10) ORDER BY number), chr(13)) AS raw, reason
                FROM file_lines JOIN (
                    SELECT line, reason, unnest(range(line, _last_line + 1)) AS number
                    FROM wanted_lines) USING (number)
                GROUP BY line, reason"""
        if table.malformed_rows:
            raw += f" UNION ALL FROM {parquet_scan(malformed_path(target))}"
        connection.execute(f"CREATE OR REPLACE TEMP TABLE refused_rows AS {raw}")
    return "SELECT line, raw, reason FROM refused_rows"


def _register_lines(connection: Connection, path: Path) -> None:
    """Load the text of the lines in `wanted_lines` as the table `file_lines`."""
    import numpy as np
    import pyarrow as pa

    query = "SELECT DISTINCT unnest(range(line, _last_line + 1)) AS n FROM wanted_lines ORDER BY n"
    wanted = np.asarray(connection.execute(query).fetchnumpy()["n"])
    connection.execute("CREATE OR REPLACE TEMP TABLE file_lines (number BIGINT, text VARCHAR)")
    for batch in line_batches(path):
        start, end = wanted.searchsorted([batch.first_line, batch.first_line + len(batch.text)])
        numbers = wanted[start:end]
        found = pa.table({"number": numbers, "text": batch.text.take(numbers - batch.first_line)})
        connection.from_arrow(found).insert_into("file_lines")
        if end == len(wanted):
            break


def first_refusal(connection: Connection, target: Path, table: ReadTable) -> str:
    """Where and why the first row was refused, as `line 3: has too few fields`, if any was."""
    if not table.malformed_rows and not table.unread_rows:
        return ""
    reasons = table.unread_reasons(target)
    if table.malformed_rows:
        reasons += f" UNION ALL SELECT line, reason FROM {parquet_scan(malformed_path(target))}"
    line, reason = connection.execute(f"{reasons} ORDER BY line LIMIT 1").fetchall()[0]
    return f"line {line}: {reason}"

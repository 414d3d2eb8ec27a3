"""A saved table's dates and amounts, however a spreadsheet has spelled them."""

from pathlib import Path

from n3c_assets.core.engine import Connection, records, write_parquet
from n3c_assets.core.findings import Finding
from n3c_assets.core.tables import ColumnType, ReadOptions, read_table
from n3c_assets.core.text import counted

# Amounts are read as fractions, as a spreadsheet rounds the long ones to 1.2E+09.
_TYPES = {
    **dict.fromkeys(("release_date", "first_public"), ColumnType.DATE),
    **dict.fromkeys(
        ("spots", "bases", "m_bases", "base_count", "run_total_bases", "total_bases"),
        ColumnType.FLOAT,
    ),
}


def respelled(
    connection: Connection, rows: str, columns: set[str], label: str, target: Path
) -> tuple[str, list[Finding]]:
    """The rows with these columns typed, for use after FROM, and what could not be read."""
    types = {name: kind for name, kind in _TYPES.items() if name in columns}
    if not types:
        return rows, []
    # The day is enough, in whichever time zone it is given.
    texts = ", ".join(
        rf"regexp_replace(if(is_empty({name}), NULL, {name}), '^(\d{{4}}-\d\d-\d\d)[T ].*', '\1') "
        f"AS {name}"
        for name in types
    )
    given = target.with_suffix(".given")
    write_parquet(connection, f"SELECT {texts} FROM {rows} ORDER BY _record", given)
    table = read_table(connection, given, target, ReadOptions(types))
    unread = f"""SELECT reason, count(*) AS cells, min(line) AS first
        FROM ({table.unread_reasons(target)}) GROUP BY reason ORDER BY first"""
    findings = [
        Finding(
            severity="warn",
            rule="unread",
            table=label,
            count=row["cells"],
            message=f"{label}: in {counted(row['cells'], 'record')}, from number {row['first']:,}, "
            f"{row['reason']}.",
            remedy="It earns no points. Write dates as 2020-12-31, and amounts as plain digits.",
        )
        for row in (records(connection, unread) if table.unread_rows else ())
    ]
    replaced = ", ".join(f"typed.{name}::VARCHAR AS {name}" for name in types)
    typed = f"""(SELECT given.* REPLACE ({replaced})
        FROM {rows} AS given JOIN {table.all_rows(target)} AS typed ON typed._line = _record)"""
    return typed, findings

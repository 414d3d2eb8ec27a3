"""Loading an export into PostgreSQL, with the CDM's table definitions, in one transaction."""

import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import psycopg
from psycopg import sql

from n3c_assets.clinical.catalogue import TABLES, OmopTable
from n3c_assets.clinical.releases.export import Export, each_table
from n3c_assets.core.engine import Connection, describe, scalar
from n3c_assets.core.errors import InputError, UnavailableError
from n3c_assets.core.files import shipped_rows
from n3c_assets.core.project import Project
from n3c_assets.core.sql import identifier, literal

PASSWORD_SECRET = "export_password"
_TYPES = {"DOUBLE": "numeric", "DATE": "date", "TIMESTAMP": "timestamp", "BOOLEAN": "boolean"}
_USUAL_WIDTH = 50
_LARGEST_INTEGER = 2**31 - 1


@cache
def _widths() -> dict[tuple[str, str], int]:
    """The CDM's text columns that are not 50 wide. A width of 0 has no limit."""
    rows = shipped_rows(__file__, "text_widths.csv")
    return {(row["table"], row["column"]): int(row["width"]) for row in rows}


def export_postgres(
    project: Project, export: Export, url: str, schema: str, *, replace: bool = False
) -> None:
    try:
        with _connect(project, url) as server, project.connect() as connection:
            _prepare_schema(server, export, schema, replace)
            for name, query in each_table(export):
                table = TABLES[name]
                definitions = ", ".join(_definitions(connection, table, query))
                server.execute(f"CREATE TABLE {name} ({definitions})".encode())
                _copy(project, connection, server, name, query)
                _index(connection, server, table, query)
            server.execute("CREATE TABLE release_notes (notes text)")
            server.execute("INSERT INTO release_notes VALUES (%s)", [export.notes])
    except psycopg.OperationalError as error:
        raise UnavailableError(
            f"PostgreSQL failed: {str(error).splitlines()[0]}.",
            f"Nothing was written. Check the server, --url and the secret {PASSWORD_SECRET}.",
        ) from None
    except psycopg.Error as error:
        # The message of any other kind may quote a row.
        is_safe = isinstance(error, psycopg.ProgrammingError | psycopg.InternalError)
        reason = error.diag.message_primary if is_safe else type(error).__name__
        raise InputError(
            f"PostgreSQL refused the export: {reason}.",
            "Nothing was written. Check the schema and the user's rights.",
        ) from None


def _connect(project: Project, url: str) -> psycopg.Connection[Any]:
    try:
        given = psycopg.conninfo.conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        raise InputError("--url is not like postgresql://user@host:5432/database.") from None
    options: dict[str, Any] = {"connect_timeout": 15}
    if password := project.secret(PASSWORD_SECRET):
        options["password"] = password.get_secret_value()
    if not _is_local(given):
        options |= {"sslmode": "verify-full"}
    return psycopg.connect(
        psycopg.conninfo.make_conninfo("", **options | given), client_encoding="UTF8"
    )


def _is_local(given: Mapping[str, object]) -> bool:
    """libpq also takes the server from its variables, and from a service file."""
    host, address, service = (
        str(given.get(name) or os.environ.get(f"PG{name.upper()}", ""))
        for name in ("host", "hostaddr", "service")
    )
    return not service and all(
        place in ("", "localhost", "127.0.0.1", "::1") or place.startswith("/")
        for place in f"{host},{address}".split(",")
    )


def _prepare_schema(
    server: psycopg.Connection[Any], export: Export, schema: str, replace: bool
) -> None:
    """Two exports into one schema take turns. Tables of other names are left alone."""
    quoted = sql.Identifier(schema)
    server.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [schema])
    if not server.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [schema]).fetchone():
        server.execute(sql.SQL("CREATE SCHEMA {}").format(quoted))
    server.execute(sql.SQL("SET LOCAL search_path = {}").format(quoted))
    present = server.execute(
        "SELECT tablename FROM pg_tables WHERE schemaname = %s AND tablename = ANY(%s)",
        [schema, [*export.queries, "release_notes"]],
    ).fetchall()
    if present and not replace:
        raise InputError(
            f"The schema {schema} has CDM tables already.",
            "Choose another --schema, or add --replace.",
        )
    for (name,) in present:
        server.execute(sql.SQL("DROP TABLE {}").format(sql.Identifier(schema, name)))


def _definitions(connection: Connection, table: OmopTable, query: str) -> list[str]:
    """The standard definitions, loosened only where the rows would not fit them."""
    types = describe(connection, query)
    sizes = {"VARCHAR": "max(length({}))", "BIGINT": "max(abs({}::HUGEINT))"}
    measures = ", ".join(
        f"count({identifier(name)}) = count(*), {sizes.get(kind, '0').format(identifier(name))}"
        for name, kind in types.items()
    )
    [found] = connection.execute(f"SELECT {measures}, count(*) FROM ({query})").fetchall()
    definitions = []
    for (name, kind), is_full, size in zip(types.items(), found[::2], found[1::2], strict=False):
        column = table.columns.get(name)
        if kind == "VARCHAR":
            width = _widths().get((table.name, name), _USUAL_WIDTH)
            declared = f"varchar({max(width, size or 0)})" if width else "text"
        else:
            is_key = column is not None and column.holds_key and table.role != "vocabulary"
            is_wide = is_key or name == "subject_id" or (size or 0) > _LARGEST_INTEGER
            declared = _TYPES.get(kind, "bigint" if is_wide else "integer")
        is_required = column is not None and column.required and is_full
        definitions.append(f"{identifier(name)} {declared}{' NOT NULL' if is_required else ''}")
    return definitions


def _copy(
    project: Project, connection: Connection, server: psycopg.Connection[Any], name: str, query: str
) -> None:
    with project.lake.scratch() as scratch:
        path = scratch / "rows.csv"
        connection.execute(f"COPY ({query}) TO {literal(path)} (FORMAT csv, HEADER false)")
        statement = f"COPY {name} FROM STDIN (FORMAT csv, FREEZE)".encode()
        with path.open("rb") as file, server.cursor().copy(statement) as copy:
            while block := file.read(1 << 20):
                copy.write(block)


def _index(
    connection: Connection, server: psycopg.Connection[Any], table: OmopTable, query: str
) -> None:
    # A vocabulary is loaded as it comes, so its keys may repeat.
    is_unique = f"SELECT count(DISTINCT {table.key}) = count(*) FROM ({query})"
    if table.key and (table.role == "clinical" or scalar(connection, is_unique)):
        server.execute(f"ALTER TABLE {table.name} ADD PRIMARY KEY ({table.key})".encode())
    if "person_id" in table.columns and table.key != "person_id":
        server.execute(f"CREATE INDEX ON {table.name} (person_id)".encode())
    server.execute(f"ANALYZE {table.name}".encode())

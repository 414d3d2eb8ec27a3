"""A query's harvest: its own database, what it follows, and the reconciliation of both."""

from typing import NamedTuple

import numpy as np

from n3c_assets.core.engine import Connection, records, scalar
from n3c_assets.core.errors import UnavailableError
from n3c_assets.core.findings import Balance, Finding
from n3c_assets.core.lake import Table
from n3c_assets.core.project import Project
from n3c_assets.core.sql import literal, literals
from n3c_assets.core.text import counted
from n3c_assets.entrez.flatten.pages import Page, page_name
from n3c_assets.entrez.harvest.client import Client
from n3c_assets.entrez.harvest.fetch import SRA_FULL
from n3c_assets.entrez.harvest.holdings import Holdings
from n3c_assets.entrez.harvest.search import Found, Uids, search
from n3c_assets.entrez.settings import Query

UID_COLUMNS = {
    "database": "VARCHAR",
    "uid": "BIGINT",
    "accession": "VARCHAR",
    "page": "VARCHAR",
    "reason": "VARCHAR",
}
# The search fields in which NCBI's own client, EDirect, looks up these accessions.
_ACCESSION_FIELDS = {"biosample": "ACCN", "bioproject": "PRJA"}
_ACCESSIONS_PER_SEARCH = 200
# Only in these accessions are the digits the UID. With others, NCBI returns a stranger's record.
_UID_IN_ACCESSION = r"try_cast(regexp_extract(accession, '^(?:SAMN|PRJNA)(\d+)$', 1) AS BIGINT)"
_FEWEST_LOSSES_OF_AN_OUTAGE = 10


class Harvest(NamedTuple):
    pages: list[Page]
    # Every record asked for, with the page that holds it or the reason why none does.
    uids: Table
    balances: list[Balance]
    findings: list[Finding]
    translation: str
    fetched: int


def harvest(project: Project, dataset: str, name: str, query: Query, earlier: Table) -> Harvest:
    """Bring the query's holdings up to date. `earlier` is the `uids` of this search's last run."""
    lake = project.lake
    with Client(project) as client, project.connect() as connection:
        columns = ", ".join(f"{column} {kind}" for column, kind in UID_COLUMNS.items())
        connection.execute(f"CREATE TABLE uids ({columns})")
        found = search(client, query.db, query.term)
        if earlier.rows >= _FEWEST_LOSSES_OF_AN_OUTAGE and not len(found.uids):
            raise UnavailableError(
                "NCBI finds nothing for a query that had records, which looks like an outage.",
                f"Try again later. If they are really gone, run `n3c entrez forget {name}`.",
            )
        own = Holdings(lake, connection, name, query.db)
        own.update(client, found.uids, query.term)
        _add_outcomes(connection, own)
        _refuse_outage(connection, query.db, lake.scan(earlier))
        requested = {own: len(found.uids)}
        if query.db == "sra":
            full = Holdings(lake, connection, name, SRA_FULL)
            uids = _uids(connection, f"SELECT uid FROM {own.outcomes} WHERE lacks_runs")
            full.update(client, uids, query.term)
            _add_outcomes(connection, full)
            requested |= {full: len(uids)} if len(uids) else {}
        for database in _ACCESSION_FIELDS if query.follow else ():
            linked = Holdings(lake, connection, name, database)
            requested[linked] = _follow(client, connection, own, linked)
            _refuse_loss(connection, database, lake.scan(earlier))
        # Pages come in any order, and records are numbered in the order of the pages.
        order = """SELECT page FROM uids WHERE page IS NOT NULL
            GROUP BY database, page ORDER BY database DESC, max(uid) DESC"""
        pages = [
            Page(file=held.pages[page], database=held.name, name=held.name)
            for (page,) in connection.execute(order).fetchall()
            for held in requested
            if page in held.pages
        ]
        return Harvest(
            pages=pages,
            uids=lake.write_table(connection, dataset, "FROM uids"),
            balances=[_balance(connection, held.name, n) for held, n in requested.items()],
            findings=[*_search_findings(query, found), *_missing_findings(connection, name)],
            translation=found.translation,
            fetched=sum(held.fetched for held in requested),
        )


def with_live_records(project: Project, pages: list[Page], uids: Table) -> list[Page]:
    """Mark the pages that also hold records which were replaced, refused or not asked for."""
    stems = {page_name(page.file): page for page in pages if page.database != SRA_FULL}
    with project.connect() as connection:
        rows = project.lake.scan(uids)
        counts = connection.execute(f"SELECT page, count(*) FROM {rows} GROUP BY page").fetchall()
        partial = [stem for stem, live in counts if stem in stems and live != stems[stem].records]
        only = connection.execute(
            f"""SELECT page, list(uid ORDER BY uid) FROM {rows}
            WHERE page IN ({literals([*partial, ""])}) GROUP BY page"""
        ).fetchall()
    marked = {stems[stem].file.key: tuple(live) for stem, live in only}
    return [page.model_copy(update={"only": marked.get(page.file.key)}) for page in pages]


def _uids(connection: Connection, query: str) -> Uids:
    return np.asarray(connection.execute(query).fetchnumpy()["uid"], np.int64)


def _add_outcomes(connection: Connection, held: Holdings) -> None:
    connection.execute(
        f"""INSERT INTO uids
        SELECT {literal(held.name)}, uid, accession, page, reason FROM {held.outcomes}"""
    )


def _refuse_outage(connection: Connection, database: str, earlier: str) -> None:
    """A server in trouble can answer every call politely, with no record in it."""
    ((asked, lost, reason),) = connection.execute(
        f"""SELECT count(*), count(reason), mode(reason) FROM uids
        ANTI JOIN (FROM {earlier} WHERE reason IS NOT NULL) USING (database, uid)"""
    ).fetchall()
    is_explained = lost < _FEWEST_LOSSES_OF_AN_OUTAGE and str(reason).startswith("NCBI said")
    few_of_many = lost < min(asked, _FEWEST_LOSSES_OF_AN_OUTAGE)
    if 2 * lost > asked and not is_explained and not few_of_many:
        raise UnavailableError(
            f"NCBI found {counted(asked, 'record')} in {database} and did not deliver {lost:,} "
            f"of them ({reason}), which looks like an outage.",
            "Run the harvest again later.",
        )


def _refuse_loss(connection: Connection, database: str, earlier: str) -> None:
    """Most of a query's samples may be private, but those that were public stay so."""
    ((held, lost),) = connection.execute(
        f"""SELECT count(*), count(reason) FROM uids
        SEMI JOIN (FROM {earlier} WHERE reason IS NULL) USING (database, accession)
        WHERE database = {literal(database)}"""
    ).fetchall()
    if 2 * lost > held and lost >= _FEWEST_LOSSES_OF_AN_OUTAGE:
        raise UnavailableError(
            f"NCBI no longer delivers {lost:,} of {counted(held, 'record')} in {database}, "
            "which looks like an outage.",
            "Try again later. If they are really gone, run `n3c entrez forget` on the query.",
        )


def _follow(client: Client, connection: Connection, sra: Holdings, linked: Holdings) -> int:
    """Harvest the samples or projects that the experiments name, and count their accessions."""
    database = linked.name
    connection.execute(
        f"""CREATE OR REPLACE TABLE named AS
        SELECT accession, coalesce({_UID_IN_ACCESSION}, min(held.uid)) AS uid
        FROM (SELECT DISTINCT {database} AS accession FROM {sra.outcomes})
        LEFT JOIN {linked.outcomes} AS held USING (accession)
        WHERE accession IS NOT NULL GROUP BY accession"""
    )
    unknown = connection.execute("SELECT accession FROM named WHERE uid IS NULL ORDER BY 1")
    clauses = [f"{name}[{_ACCESSION_FIELDS[database]}]" for (name,) in unknown.fetchall()]
    terms = (
        " OR ".join(clauses[start : start + _ACCESSIONS_PER_SEARCH])
        for start in range(0, len(clauses), _ACCESSIONS_PER_SEARCH)
    )
    resolved = client.in_parallel(lambda term: search(client, database, term).uids, terms)
    known = _uids(connection, "SELECT uid FROM named WHERE uid IS NOT NULL")
    uids = np.unique(np.concatenate([known, *resolved]))
    linked.update(client, uids, f"{uids[0]}:{uids[-1]}[UID]" if len(uids) else "")
    connection.execute(
        f"""INSERT INTO uids
        SELECT {literal(database)}, coalesce(got.uid, named.uid), named.accession, got.page,
            CASE WHEN got.page IS NULL THEN
                coalesce(lost.reason, 'NCBI has no public record with this accession') END
        FROM named
        LEFT JOIN (SELECT DISTINCT ON (accession) * FROM {linked.outcomes} ORDER BY uid DESC) AS got
            ON got.accession = named.accession
        LEFT JOIN {linked.outcomes} AS lost ON lost.uid = named.uid"""
    )
    return int(scalar(connection, "SELECT count(*) FROM named"))


def _balance(connection: Connection, database: str, requested: int) -> Balance:
    ((delivered, missing),) = connection.execute(
        f"SELECT count(page), count(reason) FROM uids WHERE database = {literal(database)}"
    ).fetchall()
    return Balance(table=database, rows_in=requested, rows_out=delivered, suppressed=missing)


def _search_findings(query: Query, found: Found) -> list[Finding]:
    faults = {
        "ignored_terms": found.ignored
        and f"NCBI does not know {', '.join(found.ignored)}, and searched for {found.translation}.",
        "no_hits": not len(found.uids) and f"The query finds nothing in {query.db}.",
    }
    return [
        Finding(severity="warn", rule=rule, table=query.db, message=said, remedy="Check the query.")
        for rule, said in faults.items()
        if isinstance(said, str)
    ]


def _missing_findings(connection: Connection, name: str) -> list[Finding]:
    missing = """SELECT database, count(*) AS lost, min(reason) AS reason FROM uids
        WHERE reason IS NOT NULL GROUP BY database ORDER BY database"""
    return [
        Finding(
            severity="warn",
            rule="missing",
            table=row["database"],
            count=row["lost"],
            message=f"{row['database']} did not deliver {counted(row['lost'], 'record')} "
            f"(for one: {row['reason']}).",
            remedy=f"entrez.{name}__uids has each reason, and the next harvest asks again.",
        )
        for row in records(connection, missing)
    ]

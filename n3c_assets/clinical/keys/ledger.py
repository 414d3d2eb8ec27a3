"""The ledger of every key that a site was given, which resolves collisions for good.

Rows are written with the key that their hash gives, and then claim it. Where two fingerprints
claim one key, the ledger's keeps it, and the other is moved to a free key from then on.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

from n3c_assets.clinical.keys.hashing import KeyMaker
from n3c_assets.clinical.sites import PARTNER_ID_BITS
from n3c_assets.core.engine import Connection, scalar
from n3c_assets.core.errors import N3cError
from n3c_assets.core.lake import Contents, Lake, Table
from n3c_assets.core.project import Project
from n3c_assets.core.tasks import run_tasks

_GIVEN = {"key": "BIGINT", "fingerprint": "UINTEGER"}
_MOVED = {"hashed_key": "BIGINT", "fingerprint": "UINTEGER", "key": "BIGINT"}
_KEYS_PER_TASK = 25_000_000
_MOST_PROBES = 200
NameT = TypeVar("NameT")


class Claim(NamedTuple):
    """Written rows, with their `_fingerprint`, and the name of their key column."""

    rows: Table
    key: str


@dataclass(frozen=True)
class Ledger:
    dataset: str
    maker: KeyMaker
    given: Table
    moved: Table

    @classmethod
    def open(cls, lake: Lake, dataset: str, maker: KeyMaker) -> Self:
        stored = lake.current(dataset)
        if stored is None:
            return cls(dataset, maker, Table(columns=_GIVEN), Table(columns=_MOVED))
        return cls(dataset, maker, stored.tables["given"], stored.tables["moved"])

    def with_keys(self, lake: Lake, query: str) -> str:
        """Replace a query's `_digest` by its `_key` and `_fingerprint`."""
        hashed = f"""SELECT * EXCLUDE (_digest), {self.maker.key("_digest")} AS _key,
            {self.maker.fingerprint("_digest")} AS _fingerprint FROM ({query})"""
        if not self.moved.rows:
            return hashed
        return f"""SELECT hashed.* REPLACE (coalesce(moved.key, hashed._key) AS _key)
            FROM ({hashed}) AS hashed LEFT JOIN {lake.scan(self.moved)} AS moved
            ON moved.hashed_key = hashed._key AND moved.fingerprint = hashed._fingerprint"""

    def claim(self, project: Project, claims: Mapping[NameT, Claim]) -> tuple[Self, list[NameT]]:
        """Enter the claimed keys, or name the tables to write again with the returned ledger."""
        lake, names, listed = project.lake, list(claims), list(claims.values())
        total = self.given.rows + sum(claim.rows.rows for claim in listed)
        shares = total // _KEYS_PER_TASK + 1
        tasks = [_Share(self, listed, share, shares) for share in range(shares)]
        results = run_tasks(project, _check_share, tasks, label="Checking keys") if claims else []
        fresh = [file for result in results for file in result.fresh.files]
        losers = [file for result in results for file in result.losers.files]
        given = self.given.with_files(fresh)
        if not losers:
            # Until then, two persons with one key may each have derived the same row.
            if any(result.has_twins for result in results):
                raise N3cError("Two rows have one source id and slot.", "Please report this fault.")
            lake.publish(self.dataset, Contents(tables={"given": given, "moved": self.moved}))
            return replace(self, given=given), []
        with project.connect() as connection:
            lost = lake.scan(Table(columns=_GIVEN, files=tuple(losers)))
            moved = lake.scan(self.moved)
            # A key that was only ever moved to is taken too, as its row may come back.
            taken = f"(SELECT key FROM {lake.scan(given)} UNION ALL SELECT key FROM {moved})"
            _find_free_keys(connection, self.maker, lost, taken)
            moves = lake.write_table(connection, self.dataset, "FROM moves")
            stale = connection.execute(
                f"SELECT DISTINCT claim FROM ({_claimed(lake, listed)}) "
                f"SEMI JOIN {lost} USING (key, fingerprint)"
            ).fetchall()
        lake.discard(fresh + losers)
        ledger = replace(self, moved=self.moved.with_files(moves.files))
        return ledger, [names[number] for (number,) in sorted(stale)]


class _Share(NamedTuple):
    ledger: Ledger
    claims: list[Claim]
    share: int
    shares: int


class _Checked(NamedTuple):
    fresh: Table
    losers: Table
    has_twins: bool


def _claimed(lake: Lake, claims: list[Claim]) -> str:
    return " UNION ALL ".join(
        f"SELECT {number} AS claim, {claim.key} AS key, _fingerprint AS fingerprint "
        f"FROM {lake.scan(claim.rows)}"
        for number, claim in enumerate(claims)
    )


def _check_share(project: Project, task: _Share) -> _Checked:
    """Within one share of the keys: those not in the ledger, and those of them that must move."""
    lake, ledger = project.lake, task.ledger
    share = (
        f"(key >> {PARTNER_ID_BITS}) % {task.shares} = {task.share}" if task.shares > 1 else "true"
    )
    given = f"(SELECT key, fingerprint FROM {lake.scan(ledger.given)} WHERE {share})"
    claimed = f"(SELECT key, fingerprint FROM ({_claimed(lake, task.claims)}) WHERE {share})"
    with project.connect() as connection:
        unknown = f"FROM {claimed} ANTI JOIN {given} USING (key, fingerprint)"
        fresh = lake.write_table(connection, ledger.dataset, unknown)
        if not fresh.rows:
            return _Checked(fresh, fresh, False)
        both = f"""(SELECT *, true AS is_new FROM {lake.scan(fresh)}
            UNION ALL SELECT *, false FROM {given})"""
        # Millions of distinct keys take half as long to sort as to group.
        contested = f"SELECT key FROM {both} QUALIFY key = lag(key) OVER (ORDER BY key)"
        connection.execute(f"CREATE TABLE contested AS {contested}")
        connection.execute(f"CREATE TABLE rivals AS FROM {both} SEMI JOIN contested USING (key)")
        twins = "SELECT count(*) > count(DISTINCT (key, fingerprint)) FROM rivals"
        # A row moves only once, so it keeps its new key against rows that were derived since.
        losers = f"""SELECT key, fingerprint FROM (SELECT DISTINCT * FROM rivals)
            LEFT JOIN {lake.scan(ledger.moved)} USING (key, fingerprint)
            QUALIFY row_number()
                OVER (PARTITION BY key ORDER BY is_new, hashed_key IS NULL, fingerprint) > 1"""
        lost = lake.write_table(connection, ledger.dataset, losers)
        return _Checked(fresh, lost, scalar(connection, twins))


def _find_free_keys(connection: Connection, maker: KeyMaker, losers: str, taken: str) -> None:
    """Fill the table `moves`. The fingerprint is secret, so the new keys are as well."""
    connection.execute(
        f"CREATE TABLE moves ({', '.join(f'{name} {kind}' for name, kind in _MOVED.items())})"
    )
    waiting = f"""(SELECT key AS hashed_key, fingerprint FROM {losers}
        EXCEPT SELECT hashed_key, fingerprint FROM moves)"""
    for probe in range(_MOST_PROBES):
        key = maker.key(f"sha256(concat_ws(':', hashed_key, fingerprint, {probe}))")
        connection.execute(
            f"""INSERT INTO moves FROM (SELECT *, {key} AS key FROM {waiting})
            ANTI JOIN {taken} USING (key) ANTI JOIN moves USING (key)
            QUALIFY row_number() OVER (PARTITION BY key ORDER BY hashed_key, fingerprint) = 1"""
        )
        if not scalar(connection, f"SELECT count(*) FROM {waiting}"):
            return
    raise N3cError("The site has used up its keys.", "Register it again under a new partner id.")

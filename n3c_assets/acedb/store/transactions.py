"""One transaction for each stamp.

Its number is its time in milliseconds, times 1,000, plus a serial number. So numbers are in stamp
order and never change, even when older stamps arrive later.
"""

import re
import time
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from n3c_assets.acedb.settings import AceSettings
from n3c_assets.acedb.store.database import Database
from n3c_assets.core.engine import scalar
from n3c_assets.core.errors import InputError
from n3c_assets.core.process import login_name
from n3c_assets.core.project import Project

PER_MILLISECOND = 1000
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_TIME = re.compile(
    r"(\d{4}-\d\d-\d\d)(?:[_T ](\d\d:\d\d(?::\d\d)?)(\.\d+)?(Z|[+-]\d\d(?::?\d\d)?)?(?:_.*)?)?"
)
_ORIGINAL = "TIMESTAMP '1970-01-02 01:01:01'"


def now() -> int:
    return time.time_ns() // 1_000_000


def session_stamp(project: Project, milliseconds: int) -> str:
    """The stamp of lines that have none."""
    curator = project.settings(AceSettings).curator or login_name()
    moment = _EPOCH + timedelta(milliseconds=milliseconds)
    user = re.sub(r"[^\w.@-]", "_", curator)
    return f"{moment:%Y-%m-%d_%H:%M:%S}.{milliseconds % 1000:03}_{user}"


def open_session(database: Database) -> str:
    """A stamp for this moment, later than that of any earlier import or patch."""
    database.update(last_session=max(now(), database.state.last_session + 1))
    return session_stamp(database.project, database.state.last_session)


def record_stamps(database: Database, stamps: str) -> None:
    """Make a transaction for each new `stamp` of a query."""
    written = "regexp_extract(stamp, '^.{19}(\\.\\d{1,6})?')"
    database.connection.execute(f"""CREATE OR REPLACE TABLE new_stamps AS
        WITH timed AS (
            SELECT stamp, if(stamp = 'original', {_ORIGINAL},
                    try_cast(replace({written}, '_', ' ') AS TIMESTAMP)) AS time,
                if(stamp = 'original', stamp,
                    regexp_extract(stamp, '^.{{19}}(?:\\.\\d+)?_(.*)', 1)) AS curator
            FROM (SELECT DISTINCT stamp FROM ({stamps}) WHERE stamp IS NOT NULL)
            ANTI JOIN transactions USING (stamp)
        ), taken AS (SELECT epoch_ms(time) AS ms, count(*) AS serials FROM transactions GROUP BY ms)
        SELECT timed.*, coalesce(serials, 0) - 1
            + row_number() OVER (PARTITION BY epoch_ms(time) ORDER BY time, stamp) AS serial
        FROM timed LEFT JOIN taken ON ms = epoch_ms(time)""")
    if (scalar(database.connection, "SELECT max(serial) FROM new_stamps") or 0) >= PER_MILLISECOND:
        raise InputError(
            f"More than {PER_MILLISECOND:,} different stamps have one and the same time.",
            "Check that the stamps hold a curator's name after the time, and nothing else.",
        )
    numbered = f"SELECT *, epoch_ms(time) * {PER_MILLISECOND} + serial AS tx FROM new_stamps"
    database.append("transactions", f"{numbered} ORDER BY tx")


def transactions_for(database: Database, stamps: Iterable[str]) -> dict[str, int]:
    with database.holding({"stamp": "VARCHAR"}, list(stamps)) as wanted:
        record_stamps(database, f"FROM {wanted}")
        return dict(
            database.rows(f"SELECT stamp, tx FROM transactions SEMI JOIN {wanted} USING (stamp)")
        )


def last_transaction_at(text: str) -> int:
    """The highest number of a transaction at a time or stamp. A day or a second counts whole."""
    match = _TIME.fullmatch(text.strip())
    try:
        if not match:
            raise ValueError
        day, clock, fraction, zone = match.groups(default="")
        moment = datetime.fromisoformat(f"{day}T{clock or '00:00'}{fraction}{zone or 'Z'}")
    except ValueError:
        raise InputError(
            f"{text!r} is not a time.",
            "Write it as 2014-03-13, 2014-03-13T15:10:01 or a stamp. With no zone it is UTC.",
        ) from None
    length = 1 if fraction else {0: 86_400_000, 5: 60_000, 8: 1000}[len(clock)]
    start = (moment - _EPOCH) // timedelta(milliseconds=1)
    return (start + length) * PER_MILLISECOND - 1

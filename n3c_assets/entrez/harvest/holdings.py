"""What a query holds of one database. It is published as it grows, so a harvest can resume."""

import time
from datetime import UTC, datetime, timedelta
from functools import partial

import numpy as np
import pyarrow as pa

from n3c_assets.core.engine import Connection
from n3c_assets.core.lake import Contents, Lake, Table
from n3c_assets.core.sql import literals
from n3c_assets.core.tasks import progress
from n3c_assets.entrez.harvest.client import Client
from n3c_assets.entrez.harvest.fetch import OUTCOMES, fetch_batch, method_for
from n3c_assets.entrez.harvest.replies import read_search_fields
from n3c_assets.entrez.harvest.search import Uids, search
from n3c_assets.entrez.tables import column_types

_CHECKPOINT_SECONDS = 1
# NCBI's dates are days in its own time zone.
_DATE_MARGIN = timedelta(days=1)


class Holdings:
    """The dataset `entrez_holdings/<query>/<database>`: raw pages, and an outcome for each UID."""

    def __init__(self, lake: Lake, connection: Connection, query: str, name: str) -> None:
        self.name = name
        self.fetched = 0
        self._lake, self._connection = lake, connection
        self._dataset = f"entrez_holdings/{query}/{name}"
        held = lake.current(self._dataset) or Contents()
        self.pages = dict(held.files)
        self._outcomes = held.tables.get("outcomes", Table(columns=column_types(OUTCOMES)))
        self._fetched_at: dict[str, float] = dict(held.meta.get("fetched_at", {}))
        self._checked_at: float = held.meta.get("checked_at", 0)

    @property
    def outcomes(self) -> str:
        """Something to put after FROM."""
        return self._lake.scan(self._outcomes)

    def update(self, client: Client, uids: Uids, term: str) -> None:
        """Hold exactly these UIDs, up to date. `term` is a search that finds at least them."""
        now = time.time()
        self._connection.register("wanted", pa.table({"uid": uids}))
        uid_list = self._lake.write_table(self._connection, self._dataset, "FROM wanted")
        self._keep_current(client, term if len(uids) else "", now)
        self._checked_at = now
        self._save(uid_list)
        absent = f"SELECT uid FROM wanted ANTI JOIN {self.outcomes} USING (uid) ORDER BY uid DESC"
        needed = np.asarray(self._connection.execute(absent).fetchnumpy()["uid"])
        size = min(client.settings.batch_size, method_for(self.name).most_ids)
        batches = (needed[start : start + size] for start in range(0, len(needed), size))
        fetch = partial(fetch_batch, client, self._lake, self._dataset, self.name)
        saved_at = 0.0
        try:
            with progress(f"Fetching {self.name}", len(needed)) as advance:
                for pages, outcomes in client.in_parallel(lambda b: fetch(b.tolist()), batches):
                    self.pages |= pages
                    self._fetched_at |= dict.fromkeys(pages, now)
                    self._outcomes = self._outcomes.with_files([outcomes])
                    self.fetched += outcomes.rows
                    advance(outcomes.rows)
                    if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                        self._save(uid_list)
                        saved_at = time.monotonic()
        finally:
            self._save(uid_list)

    def _keep_current(self, client: Client, term: str, now: float) -> None:
        """Let go of records that are missing, no longer wanted, or may have changed."""
        changed: Uids = np.array([], np.int64)
        trusted = list(self.pages)
        database = method_for(self.name).database
        if self.pages and term:
            if "MDAT" in client.call("einfo", {"db": database}, read_search_fields):
                since = datetime.fromtimestamp(self._checked_at, UTC) - _DATE_MARGIN
                dates = {"datetype": "mdat", "mindate": f"{since:%Y/%m/%d}", "maxdate": "3000"}
                changed = search(client, database, term, **dates).uids
            else:
                oldest = now - timedelta(days=client.settings.refresh_days).total_seconds()
                trusted = [page for page in trusted if self._fetched_at[page] > oldest]
        self._connection.register("changed", pa.table({"uid": changed}))
        kept = f"""FROM {self.outcomes} SEMI JOIN wanted USING (uid) ANTI JOIN changed USING (uid)
            WHERE page IN ({literals([*trusted, ""])})"""
        self._outcomes = self._lake.write_table(self._connection, self._dataset, kept)
        in_use = self._connection.execute(f"SELECT DISTINCT page FROM {self.outcomes} ORDER BY 1")
        self.pages = {page: self.pages[page] for (page,) in in_use.fetchall()}
        self._fetched_at = {page: self._fetched_at[page] for page in self.pages}

    def _save(self, uid_list: Table) -> None:
        contents = Contents(
            tables={"wanted": uid_list, "outcomes": self._outcomes},
            files=self.pages,
            meta={"checked_at": self._checked_at, "fetched_at": self._fetched_at},
        )
        self._lake.publish(self._dataset, contents)

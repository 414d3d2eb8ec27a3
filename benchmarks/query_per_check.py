"""The baseline for `n3c check`: DQD's way, with each check as a query of its own."""

import json
import sys
from pathlib import Path

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.quality.as_sent import read_as_sent
from n3c_assets.clinical.quality.counts import Count, Plan
from n3c_assets.clinical.quality.database import Database
from n3c_assets.clinical.quality.dqd_checks import dqd_checks
from n3c_assets.clinical.quality.measuring import plan_for
from n3c_assets.clinical.sites import Site
from n3c_assets.clinical.zip_names import today
from n3c_assets.core.project import Project


def counts_one_by_one(path, version):
    """Each check's violated rows and denominator, from the query that lists those rows."""
    site = Site(id=1, abbreviation="bench", name="", cdm=Cdm.OMOP, folder="bench")
    with Project.temporary() as project, project.connect() as connection:
        database = Database(read_as_sent(project, site, path, None).tables, today())
        database.create_views(project.lake, connection, database.tables)
        found = {}
        for check in dqd_checks(version):
            if isinstance(plan := plan_for(database, check), Plan):
                parts = (
                    f"(SELECT count(*) FROM ({part.rows_query}))"
                    if isinstance(part, Count)
                    else part
                    for part in (plan.violated, plan.denominator)
                )
                found[check.id] = connection.execute("SELECT {}, {}".format(*parts)).fetchone()
        return found


if __name__ == "__main__":
    json.dump(counts_one_by_one(Path(sys.argv[1]), sys.argv[2]), sys.stdout)

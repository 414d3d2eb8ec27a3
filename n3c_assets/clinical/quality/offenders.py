"""Finding the file and line of each row that a check counted."""

from collections.abc import Iterator

from n3c_assets.clinical.quality.assessing import converted_database
from n3c_assets.clinical.quality.history import open_history
from n3c_assets.clinical.quality.own_checks import RELEASED_PERSONS
from n3c_assets.clinical.site_data import site_omop
from n3c_assets.clinical.sites import Site
from n3c_assets.core.engine import describe
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.core.settings import nearest


def offending_lines(
    project: Project, site: Site, check_id: str, most: int
) -> Iterator[tuple[str, int]]:
    """The first rows of the site's current submission that a failing check counted."""
    omop = site_omop(project, site)
    card = open_history(project, site).scorecard(omop.notes.submission.number) if omop else None
    queries = {failure.id: failure.query for failure in card.failures} if card else {}
    if omop is None or check_id not in queries:
        raise InputError(
            f"No check {check_id}{nearest(check_id, queries)} fails for {site.abbreviation}.",
            "The scorecard gives each check's id above its query.",
        )
    query, database = queries[check_id], converted_database(project, omop.tables)
    with project.connect() as connection:
        database.create_views(project.lake, connection, database.tables)
        if not query or RELEASED_PERSONS in query or "_line" not in describe(connection, query):
            raise InputError(f"The check {check_id} does not count rows of the submission.")
        lines = f"SELECT DISTINCT _file, _line FROM ({query}) WHERE _line > 0"
        yield from connection.execute(f"{lines} ORDER BY ALL LIMIT {most}").fetchall()

"""Finding the file and line of each row that a check counted."""

from collections.abc import Iterator
from dataclasses import replace

from n3c_assets.clinical.quality.assessing import converted_database
from n3c_assets.clinical.quality.database import Relation
from n3c_assets.clinical.quality.history import earlier_omop, open_history
from n3c_assets.clinical.quality.own_checks import RELEASED
from n3c_assets.clinical.site_data import site_omop
from n3c_assets.clinical.sites import Site
from n3c_assets.core.engine import describe
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project
from n3c_assets.core.settings import nearest
from n3c_assets.core.sql import literal


def offending_lines(
    project: Project, site: Site, check_id: str, most: int
) -> Iterator[tuple[str, int]]:
    """The first rows that a failing check counted. Those of the last release name their zip."""
    omop, history = site_omop(project, site), open_history(project, site)
    card = history.scorecard(omop.notes.submission.number) if omop else None
    queries = {failure.id: failure.query for failure in card.failures} if card else {}
    if omop is None or check_id not in queries:
        raise InputError(
            f"No check {check_id}{nearest(check_id, queries)} fails for {site.abbreviation}.",
            "The scorecard gives each check's id above its query.",
        )
    query, folder = queries[check_id], ""
    database = converted_database(project, omop.tables, omop.tables["person"])
    if f"FROM {RELEASED}" in query:
        baseline = history.entries[omop.notes.submission.number].baseline
        earlier = earlier_omop(project, site, history, baseline)
        if earlier is None:
            raise InputError(f"The release that {check_id} compares with is no longer kept.")
        released = {RELEASED + name: Relation.of(t) for name, t in earlier.tables.items()}
        database = replace(database, tables={**database.tables, **released})
        if query.startswith(f"SELECT t.* FROM {RELEASED}"):
            folder = f"{earlier.notes.submission.name}/"
    with project.connect() as connection:
        database.create_views(project.lake, connection, database.tables)
        if not query or "_line" not in describe(connection, query):
            raise InputError(f"The check {check_id} does not count rows of the submission.")
        lines = f"SELECT DISTINCT {literal(folder)} || _file, _line FROM ({query}) WHERE _line > 0"
        yield from connection.execute(f"{lines} ORDER BY ALL LIMIT {most}").fetchall()

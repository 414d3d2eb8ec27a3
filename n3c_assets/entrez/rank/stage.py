"""Ranking the merged studies, and writing the ranking for people."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from n3c_assets.core.errors import InputError
from n3c_assets.core.findings import Finding
from n3c_assets.core.fingerprints import fingerprint
from n3c_assets.core.lake import Contents, Dataset
from n3c_assets.core.project import Project
from n3c_assets.core.reports import render_page
from n3c_assets.core.text import spreadsheet_text
from n3c_assets.entrez.exports import export_merging_report
from n3c_assets.entrez.formats import CELL_CHARACTERS, write_table
from n3c_assets.entrez.merge.entities import create_views
from n3c_assets.entrez.merge.integrate import MERGED, merge_queries
from n3c_assets.entrez.merge.star import clean_records
from n3c_assets.entrez.queries import find_query, free_old_versions, list_queries
from n3c_assets.entrez.rank.scores import PARTS, ranking_query, weights_in_use
from n3c_assets.entrez.settings import EntrezSettings
from n3c_assets.entrez.stages import Notes, flatten_query, gather
from n3c_assets.entrez.tables import MAIN, output_folder

RANKED, RANKING = "entrez/ranked", "ranking"
_MOST_STUDIES_ON_PAGE = 1000


def rank_studies(project: Project, merged: Dataset) -> Dataset:
    """Publish the ranking by the project's own weights and terms."""
    lake, settings = project.lake, project.settings(EntrezSettings)
    terms = _tidied(settings.terms)
    inputs = fingerprint(project, merged.meta["fingerprint"], settings.weights, terms)
    with lake.lock("entrez-rank"):
        if (current := lake.current(RANKED)) and current.meta["fingerprint"] == inputs:
            return current
        with project.connect() as connection:
            connection.register("ranking", _ranking(project, merged, terms))
            table = lake.write_table(
                connection, RANKED, "FROM ranking ORDER BY rank", key=["study"]
            )
        free_old_versions(project, [MERGED, RANKED])
        return lake.publish(RANKED, Contents(tables={RANKING: table}, meta={"fingerprint": inputs}))


def read_ranking(project: Project, ranked: Dataset) -> pa.Table:
    with project.connect() as connection:
        rows = project.lake.scan(ranked.tables[RANKING])
        return connection.sql(f"FROM {rows} ORDER BY rank").to_arrow_table()


def rank_now(
    project: Project, out: Path, terms: Sequence[str] | None = None, query: str = ""
) -> tuple[pa.Table, list[Finding]]:
    """Bring everything that needs no network up to date, then write the ranking into `out`."""
    if query:
        find_query(project, query)
    findings: list[Finding] = []
    for name in list_queries(project):
        gather(project, name, online=False)
        findings += flatten_query(project, name).findings
    merged = merge_queries(project)
    ranked = rank_studies(project, merged)
    if not ranked.tables[RANKING].rows:
        raise InputError(
            "There is no study to rank.",
            "Run `n3c entrez harvest --db sra QUERY`, or give saved records or a run table.",
        )
    if not project.is_temporary:
        export_merging_report(project, clean_records(project, merged)[0])
    words = _tidied(terms or project.settings(EntrezSettings).terms)
    is_own = not terms and not query
    ranking = read_ranking(project, ranked) if is_own else _ranking(project, merged, words, query)
    write_reports(project, ranking, out, words)
    return ranking, [*findings, *Notes.model_validate(merged.meta).findings]


def _tidied(terms: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(" ".join(term.lower().split()) for term in terms if term.strip()))


def _ranking(project: Project, merged: Dataset, terms: Sequence[str], query: str = "") -> pa.Table:
    with project.connect() as connection:
        create_views(connection, project.lake, merged.tables)
        weights = project.settings(EntrezSettings).weights
        return connection.sql(ranking_query(weights, terms, query)).to_arrow_table()


def write_reports(
    project: Project, ranking: pa.Table, out: Path, terms: Sequence[str] | None = None
) -> None:
    settings, names = project.settings(EntrezSettings), ranking.column_names
    terms = _tidied(settings.terms) if terms is None else terms
    most = weights_in_use(settings.weights, terms)
    page = render_page(
        "n3c_assets.entrez",
        "ranking.html",
        studies=ranking[:_MOST_STUDIES_ON_PAGE].to_pylist(),
        total=len(ranking),
        terms=terms,
        parts=[(name, most[name], part.meaning) for name, part in PARTS.items() if most[name]],
    )
    # An environmental study can list more organisms than a cell holds.
    fitting = [
        pc.utf8_slice_codeunits(c, 0, CELL_CHARACTERS) if c.type == pa.string() else c
        for c in ranking.columns
    ]
    with output_folder(out) as folder:
        (folder / "ranking.html").write_text(page, encoding="utf-8")
        write_table(folder / f"{MAIN}.parquet", ranking.schema, names, [ranking])
        write_table(folder / "ranking.csv", ranking.schema, names, [ranking], spreadsheet_text)
        write_table(folder / "ranking.xlsx", ranking.schema, names, [pa.table(fitting, names)])

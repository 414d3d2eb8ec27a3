"""`n3c entrez`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from n3c_assets.cli.common import command_group, note, open_project, print_table, result
from n3c_assets.core.text import counted

if TYPE_CHECKING:
    from n3c_assets.core.project import Project

Out = Annotated[
    Path,
    typer.Option(
        metavar="DIR", file_okay=False, help="Gets main.parquet and a Parquet file per other table."
    ),
]
_STUDIES_PRINTED = 20
_TABLE = "CSV, TSV, xlsx or Parquet, or the --out folder of an earlier command."


@contextmanager
def _workspace(context: typer.Context, **queries: object) -> Iterator["Project"]:
    """A throwaway lake, with a project's settings for Entrez and memory, if there is a project."""
    from n3c_assets.core.project import SETTINGS_FILE, Project, default_home
    from n3c_assets.core.tasks import forgo_pandas

    forgo_pandas()
    has_project = context.obj or (default_home() / SETTINGS_FILE).exists()
    document = open_project(context).document if has_project else {}
    entrez = {**document.get("entrez", {}), "queries": queries}
    with Project.temporary() as project:
        yield replace(project, document={"entrez": entrez, "compute": document.get("compute", {})})


def harvest(
    context: typer.Context,
    term: Annotated[str, typer.Argument(metavar="QUERY", help="As on NCBI's search page.")],
    database: Annotated[str, typer.Option("--db", help="Any Entrez database, such as sra.")],
    name: Annotated[str, typer.Option(help="The start of its tables' names.")] = "",
    follow: Annotated[bool, typer.Option(help="Add an sra query's samples and projects.")] = False,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Also gets the flat tables as Parquet."),
    ] = None,
) -> None:
    """Fetch a query's new and changed records from NCBI, then flatten and clean them."""
    from n3c_assets.entrez.exports import export_flat
    from n3c_assets.entrez.queries import name_search
    from n3c_assets.entrez.status import describe_query
    from n3c_assets.orchestration.entrez.jobs import run_query

    project = open_project(context)
    name, query = name_search(project, database.lower(), term.strip(), name, follow)
    is_sound = run_query(project, name, online=True, **query.model_dump(exclude={"files"}))
    if out:
        export_flat(project, name, query.db, out)
    lines, findings = describe_query(project, name)
    result("\n".join(lines))
    for finding in findings:
        note(finding)
    if not is_sound:
        note("An asset check failed; `n3c up` shows which, and what to do.")
        raise typer.Exit(1)


def forget(
    context: typer.Context,
    name: Annotated[str, typer.Argument(help="A query, as `n3c status` lists it.")],
) -> None:
    """Let go of a query's records, so that they are no longer merged and ranked."""
    from n3c_assets.entrez.queries import forget

    forget(open_project(context), name)
    note(f"Forgot {name}. Next: n3c entrez rank")


def flatten(
    context: typer.Context,
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...",
            exists=True,
            dir_okay=False,
            help="Saved XML or JSON replies, or Run Selector tables.",
        ),
    ],
    out: Out,
) -> None:
    """Turn saved records into tables, with every value. Exits 1 if none can be read."""
    from n3c_assets.entrez.files import flatten_files

    with _workspace(context) as project:
        flat = flatten_files(project, paths, out)
    sizes = ((f"{name}.parquet", t.rows, len(t.columns)) for name, t in flat.tables.items())
    print_table(("file", "rows", "columns"), sizes)
    for finding in flat.findings:
        note(finding)
    raise typer.Exit(int(flat.balance.quarantined > 0 and not flat.balance.rows_out))


def clean(
    context: typer.Context,
    path: Annotated[Path, typer.Argument(metavar="TABLE", exists=True, help=_TABLE)],
    out: Out,
) -> None:
    """Split a table into a star schema without loss, and explain it in report.html."""
    from n3c_assets.entrez.clean.report import REPORT_FILE, summary
    from n3c_assets.entrez.files import clean_file

    with _workspace(context) as project:
        result(summary(clean_file(project, path, out)))
    note(f"Each decision is in {out / REPORT_FILE}.")


def restore(
    folder: Annotated[
        Path,
        typer.Argument(
            metavar="DIR", exists=True, file_okay=False, help="What clean or merge wrote."
        ),
    ],
    out: Annotated[
        Path, typer.Option(metavar="FILE", dir_okay=False, help=".csv, .tsv, .xlsx or .parquet.")
    ],
) -> None:
    """Rebuild the table that was cleaned, cell for cell."""
    from n3c_assets.core.tasks import forgo_pandas
    from n3c_assets.entrez.files import restore_folder

    forgo_pandas()
    plan = restore_folder(folder, out)
    result(f"{out}: {counted(plan.rows, 'row')}, {counted(len(plan.columns), 'column')}.")


def merge(
    context: typer.Context,
    left: Annotated[Path, typer.Argument(metavar="LEFT", exists=True, help=_TABLE)],
    right: Annotated[Path, typer.Argument(metavar="RIGHT", exists=True, help=_TABLE)],
    out: Out,
    on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="LEFT[=RIGHT]",
            help="A column to join on; repeat it for several. Otherwise the values decide.",
        ),
    ] = None,
) -> None:
    """Join two tables on the columns whose values match, and clean the result."""
    from n3c_assets.entrez.clean.report import summary
    from n3c_assets.entrez.files import merge_files

    with _workspace(context) as project:
        joined, plan = merge_files(project, left, right, out, on or ())
    result("\n".join([*joined.describe(), summary(plan)]))


def rank(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE...]",
            exists=True,
            dir_okay=False,
            help="Saved records or tables to rank in place of the project's queries.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", file_okay=False, help="Else reports/entrez in the project, or ranking."
        ),
    ] = None,
    terms: Annotated[
        list[str] | None,
        typer.Option("--term", help="A word or phrase, in place of entrez.terms; repeatable."),
    ] = None,
    query: Annotated[str, typer.Option(metavar="NAME", help="Only this query's studies.")] = "",
) -> None:
    """Merge all queries and rank their studies, as ranking.csv, .xlsx and .html."""
    from n3c_assets.entrez.exports import REPORTS_FOLDER
    from n3c_assets.entrez.rank.stage import rank_now

    files = {"files": [str(path.resolve()) for path in paths or ()]}
    with (
        _workspace(context, saved=files) if paths else nullcontext(open_project(context)) as project
    ):
        out = out or (Path("ranking") if paths else project.path(REPORTS_FOLDER))
        ranking, findings = rank_now(project, out, terms, query)
    best = ranking.select(["rank", "study", "score", "samples", "title"])[:_STUDIES_PRINTED]
    print_table(best.column_names, (list(row.values()) for row in best.to_pylist()))
    for finding in findings:
        note(finding)
    note(f"All {len(ranking):,}, with each score's parts: {out / 'ranking.html'}, .csv and .xlsx.")


def register(app: typer.Typer) -> None:
    group = command_group(app, "entrez", "Harvest, flatten, clean, merge and rank NCBI metadata.")
    for command in (harvest, flatten, clean, restore, merge, rank, forget):
        group.command()(command)

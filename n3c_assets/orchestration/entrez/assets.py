"""Assets from a query's records to the ranked studies.

The domain is imported by the steps, so that loading the graph does not load Arrow and lxml.
"""

from typing import Any

import dagster as dg
from pydantic import Field

from n3c_assets.core.findings import Balance
from n3c_assets.entrez.queries import list_queries, stored
from n3c_assets.entrez.settings import Query
from n3c_assets.orchestration.reporting import (
    ON_ANY_UPDATE,
    Result,
    balance_check,
    findings_check,
    findings_listing,
    listing,
    row_counts,
    table_metadata,
)
from n3c_assets.orchestration.resources import ProjectResource

QUERIES_NAME = "entrez_queries"
QUERIES = dg.DynamicPartitionsDefinition(name=QUERIES_NAME)
_STUDIES_SHOWN = 20


def _checks(asset: str, is_partitioned: bool, **descriptions: str) -> list[dg.AssetCheckSpec]:
    return [
        dg.AssetCheckSpec(
            name,
            asset=dg.AssetKey(["entrez", asset]),
            description=description,
            partitions_def=QUERIES if is_partitioned else None,
        )
        for name, description in descriptions.items()
    ]


class QuerySource(dg.Config):
    online: bool = Field(False, description="Whether to call NCBI. Saved files are always read.")
    dropped: str = Field("", description="A file in entrez.drop_folder.")
    db: str = Field("sra", description="The database of `term`.")
    term: str = Field("", description="A search that is not in n3c.toml.")
    follow: bool = Field(False, description="Whether `term` takes its samples and projects too.")


# With partitions at a root of the graph, "Materialize all" would offer only those, and then refuse.
@dg.asset(key_prefix="entrez", group_name="entrez", kinds={"python"})
def queries(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """The project's queries. Each is a partition of the assets that follow."""
    known = list_queries(project.open())
    context.instance.add_dynamic_partitions(QUERIES_NAME, list(known))
    rows = [{"query": name, "database": q.db, "search": q.term} for name, q in known.items()]
    return dg.MaterializeResult(metadata={"dagster/row_count": len(rows), "queries": listing(rows)})


@dg.asset(
    key_prefix="entrez",
    group_name="entrez",
    partitions_def=QUERIES,
    deps=[queries],
    kinds={"python", "file"},
    check_specs=_checks(
        "raw",
        True,
        row_balance="Records requested equal those delivered and those missing for a reason.",
        complete="NCBI knew every word of the query, found something, and delivered all of it.",
    ),
)
def raw(context: dg.AssetExecutionContext, config: QuerySource, project: ProjectResource) -> Result:
    """A query's UID list and compressed pages. Only the job harvest_entrez calls NCBI."""
    from n3c_assets.entrez.stages import gather

    given = Query(db=config.db, term=config.term, follow=config.follow) if config.term else None
    notes = gather(
        project.open(),
        context.partition_key,
        online=config.online,
        given=given,
        dropped=config.dropped,
    )
    metadata: dict[str, Any] = {
        "dagster/partition_row_count": sum(page.records for page in notes.pages),
        "pages": len(notes.pages),
        "fetched": notes.fetched * config.online,
        "searched for": notes.translation,
    }
    if notes.query.get("term") and not notes.balances:
        metadata["next"] = "Launch harvest_entrez, or wait for its schedule."
    return dg.MaterializeResult(
        metadata=metadata,
        check_results=[
            balance_check(context.asset_key, notes.balances),
            findings_check(context.asset_key, "complete", notes.findings),
        ],
    )


@dg.asset(
    key_prefix="entrez",
    group_name="entrez",
    partitions_def=QUERIES,
    deps=[raw],
    kinds={"python", "parquet"},
    check_specs=_checks(
        "flat",
        True,
        row_balance="Every record is a row or is quarantined.",
        readable="No record had to be quarantined.",
    ),
)
def flat(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """Every value of a query's records: a table for each database, and its child tables."""
    from n3c_assets.entrez.stages import flatten_query

    opened, name = project.open(), context.partition_key
    notes = flatten_query(opened, name)
    return dg.MaterializeResult(
        metadata=row_counts(stored(opened, name, "flat").tables),
        data_version=dg.DataVersion(notes.fingerprint),
        check_results=[
            balance_check(context.asset_key, notes.balances),
            findings_check(context.asset_key, "readable", notes.findings),
        ],
    )


@dg.asset(
    key_prefix="entrez",
    group_name="entrez",
    partitions_def=QUERIES,
    deps=[flat],
    kinds={"python", "parquet"},
    check_specs=_checks(
        "cleaned", True, restores="The cleaned tables rebuild the flat ones, cell for cell."
    ),
)
def cleaned(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """Each database's table as a star schema, with a report of every decision."""
    from n3c_assets.entrez.clean.report import summary
    from n3c_assets.entrez.exports import export_cleaning_reports
    from n3c_assets.entrez.stages import check_restoring, clean_query

    opened, name = project.open(), context.partition_key
    notes = clean_query(opened, name)
    results = [{"database": db, "result": summary(plan)} for db, plan in notes.plans.items()]
    return dg.MaterializeResult(
        metadata={
            "cleaning": listing(results),
            "reports": dg.MetadataValue.path(export_cleaning_reports(opened, name)),
        },
        data_version=dg.DataVersion(notes.fingerprint),
        check_results=[
            findings_check(context.asset_key, "restores", check_restoring(opened, name))
        ],
    )


@dg.asset(
    key_prefix="entrez",
    group_name="entrez",
    deps=[cleaned],
    kinds={"duckdb"},
    automation_condition=ON_ANY_UPDATE,
    check_specs=_checks(
        "merged", False, row_balance="Every record is merged, or has no accession."
    ),
)
def merged(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """All queries and databases as one record set, with origins and conflicts, and as a star."""
    from n3c_assets.entrez.clean.report import summary
    from n3c_assets.entrez.exports import export_merging_report
    from n3c_assets.entrez.merge.integrate import merge_queries
    from n3c_assets.entrez.merge.star import clean_records
    from n3c_assets.entrez.stages import Notes

    opened = project.open()
    dataset = merge_queries(opened)
    notes = Notes.model_validate(dataset.meta)
    shown = {name: table for name, table in dataset.tables.items() if not name.startswith("_")}
    star, plan = clean_records(opened, dataset)
    metadata = row_counts(shown) | {"notes": findings_listing(notes.findings)}
    if plan.rows:
        report = dg.MetadataValue.path(export_merging_report(opened, star))
        metadata |= {"cleaning": summary(plan), "reports": report}
    return dg.MaterializeResult(
        metadata=metadata,
        data_version=dg.DataVersion(notes.fingerprint),
        check_results=[balance_check(context.asset_key, notes.balances)],
    )


@dg.asset(
    key_prefix="entrez",
    group_name="entrez",
    deps=[merged],
    kinds={"duckdb", "excel"},
    automation_condition=ON_ANY_UPDATE,
    check_specs=_checks("ranked", False, row_balance="Every merged study has one rank."),
)
def ranked(context: dg.AssetExecutionContext, project: ProjectResource) -> Result:
    """Studies in order of score, with each score's parts, as CSV, xlsx and HTML too."""
    from n3c_assets.entrez.exports import REPORTS_FOLDER
    from n3c_assets.entrez.merge.integrate import merge_queries
    from n3c_assets.entrez.rank.stage import RANKING, rank_studies, read_ranking, write_reports

    opened = project.open()
    dataset = rank_studies(opened, source := merge_queries(opened))
    ranking, out = read_ranking(opened, dataset), opened.path(REPORTS_FOLDER)
    best = ranking.select(["rank", "study", "score", "samples", "title"])[:_STUDIES_SHOWN]
    metadata = table_metadata(dataset.tables[RANKING]) | {"best": listing(best.to_pylist())}
    if len(ranking) or out.exists():
        write_reports(opened, ranking, out)
        metadata["reports"] = dg.MetadataValue.path(out)
    balance = Balance(table=RANKING, rows_in=source.tables["studies"].rows, rows_out=len(ranking))
    return dg.MaterializeResult(
        metadata=metadata,
        data_version=dg.DataVersion(dataset.meta["fingerprint"]),
        check_results=[balance_check(context.asset_key, [balance])],
    )

"""The table behind the gene search index. A tag that the models lack gives an empty column."""

from n3c_assets.acedb.models import Model
from n3c_assets.acedb.output.class_views import tagged
from n3c_assets.acedb.store.database import Database
from n3c_assets.acedb.store.tables import COLUMNS
from n3c_assets.core.engine import scalar
from n3c_assets.core.lake import Table
from n3c_assets.core.sql import literal

# Columns with one value and with several, and the tags of ?Gene that fill them.
_SINGLE = {
    "public_name": ("public_name", "cgc_name", "sequence_name"),
    "sequence_name": ("sequence_name",),
    "species": ("species",),
    "status": ("status",),
    "biotype": ("biotype",),
    "gene_class": ("gene_class",),
    "description": ("concise_description", "automated_description"),
}
_SEVERAL = {
    "synonyms": ("cgc_name", "other_name", "molecular_name"),
    "alleles": ("allele",),
    "strains": ("strain",),
    "papers": ("reference",),
}
# A patch rewrites only the files that hold its genes.
_GENES_PER_FILE = 15_000


def refresh_genes(database: Database) -> None:
    """Bring the rows of the touched objects up to date; after an import, all of them."""
    model = database.schema.find_class("Gene")
    if model is None:
        return
    genes = f"SELECT entity FROM _names WHERE class = {literal(model.name)}"
    files, lake = database.tables["_genes"].files, database.project.lake
    if database.touched is None:
        database.connection.execute(f"CREATE TABLE genes AS {_rows(model, genes)}")
        stale = set(files)
    else:
        with database.holding({"entity": "BIGINT"}, list(database.touched)) as touched:
            changed = database.rows(f"{genes} AND entity IN (FROM {touched})")
        if not changed:
            return
        genes = f"SELECT unnest({[entity for (entity,) in changed]})"
        stored = lake.scan(database.tables["_genes"])
        holders = f"SELECT file_index FROM {stored} WHERE entity IN ({genes})"
        stale = {files[index] for (index,) in database.rows(holders)} if files else set()
        old = lake.scan(Table(columns=COLUMNS["_genes"], files=tuple(stale)))
        database.connection.execute(f"""CREATE TABLE genes AS ({_rows(model, genes)})
            UNION ALL BY NAME (FROM {old} WHERE entity NOT IN ({genes}))""")
    database.replace("_genes", [file for file in files if file not in stale])
    for start in range(
        0, scalar(database.connection, "SELECT count(*) FROM genes"), _GENES_PER_FILE
    ):
        database.append(
            "_genes", f"FROM genes WHERE rowid BETWEEN {start} AND {start + _GENES_PER_FILE - 1}"
        )


def _rows(model: Model, genes: str) -> str:
    wanted = {tag for tags in (_SINGLE | _SEVERAL).values() for tag in tags}
    usable = (a for a in model.attributes if a.slots and not a.is_ignored)
    used = {tag: a for a in usable if (tag := a.tags[-1].lower()) in wanted}

    def firsts(tags: tuple[str, ...]) -> str:
        names = (literal(used[tag].name) for tag in tags if tag in used)
        lists = "".join(f", [e[1] FOR e IN tags[{name}] IF e[1] NOT NULL]" for name in names)
        return f"list_concat([]::VARCHAR[]{lists})"

    columns = [f"{firsts(tags)}[1] AS {column}" for column, tags in _SINGLE.items()]
    columns += [f"{firsts(tags)} AS {column}" for column, tags in _SEVERAL.items()]
    rows = tagged(model, list(used.values()), genes)
    return f"SELECT entity, name AS id, {', '.join(columns)} FROM {rows}"

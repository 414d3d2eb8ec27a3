"""The table behind the gene search index. A tag that the models lack gives an empty column."""

import pyarrow as pa

from n3c_assets.acedb.output.class_views import tagged
from n3c_assets.acedb.store.database import Database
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


def refresh_genes(database: Database) -> None:
    """Bring the rows of the touched objects up to date; after an import, all of them."""
    model = database.schema.find_class("Gene")
    touched = database.touched
    if model is None:
        return
    by_tag = {a.tags[-1].lower(): a for a in model.attributes if a.slots and not a.is_ignored}
    used = {
        tag: by_tag[tag] for tags in (_SINGLE | _SEVERAL).values() for tag in tags if tag in by_tag
    }

    def firsts(tags: tuple[str, ...]) -> str:
        lists = (
            f"[e[1] FOR e IN tags[{literal(used[t].name)}] IF e[1] NOT NULL]"
            for t in tags
            if t in used
        )
        return f"list_concat({', '.join(['[]::VARCHAR[]', *lists, '[]'])})"

    columns = [f"{firsts(tags)}[1] AS {column}" for column, tags in _SINGLE.items()]
    columns += [f"{firsts(tags)} AS {column}" for column, tags in _SEVERAL.items()]
    with database.holding({"entity": pa.int64()}, list(touched or ())) as changed:
        genes = f"SELECT entity FROM _names WHERE class = {literal(model.name)}"
        if touched is not None:
            genes = f"SELECT entity FROM {changed} SEMI JOIN ({genes}) USING (entity)"
            few = database.rows(f"{genes} LIMIT 201")
            if not few:
                return
            genes = f"VALUES {', '.join(f'({e})' for (e,) in few)}" if len(few) <= 200 else genes
        rows = tagged(model, list(used.values()), genes)
        fresh = f"SELECT entity, name AS id, {', '.join(columns)} FROM {rows}"
        kept = f"FROM {database.project.lake.scan(database.tables['_genes'])}"
        database.replace("_genes", [])
        database.append(
            "_genes", f"({fresh}) UNION ALL BY NAME ({kept} WHERE entity NOT IN ({genes}))"
        )

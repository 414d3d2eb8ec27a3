"""A UNIQUE at the far end of an XREF, which no single owner of the link can see."""

from n3c_assets.acedb.editing.operations import Operations
from n3c_assets.acedb.editing.workspace import Workspace
from n3c_assets.acedb.rows import LINK
from n3c_assets.acedb.store.database import Database
from n3c_assets.acedb.store.tables import as_of
from n3c_assets.core.sql import literals

_BATCH_LINKS = 20_000


def end_displaced_links(database: Database) -> None:
    """Where several objects claim a target that takes one, each gives way to the next in time."""
    owners = {
        attribute.link_name: attribute
        for attribute in database.schema.attributes.values()
        if attribute.inbound and attribute.inbound.is_single
    }
    displaced = database.rows(f"""SELECT object, attribute, ref, lead(tx) OVER (
            PARTITION BY attribute, ref ORDER BY tx, position) AS until
        FROM (
            SELECT object, attribute, ref, min(tx) AS tx, max(position) AS position
            FROM {as_of("_facts")} WHERE attribute IN ({literals(["", *owners])})
                AND slot <> {LINK} AND ref IS NOT NULL GROUP BY ALL
        ) QUALIFY until IS NOT NULL ORDER BY object""")
    for start in range(0, len(displaced), _BATCH_LINKS):
        batch = displaced[start : start + _BATCH_LINKS]
        workspace = Workspace(database)
        workspace.load(owner for owner, *_ in batch)
        operations = Operations(workspace)
        for owner, name, target, until in batch:
            for link in workspace.holder(owner).live(owners[name], [target]):
                operations.end(link, until)
        operations.settle()
        workspace.save()

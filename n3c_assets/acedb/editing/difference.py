"""What an edit changes, as `.ace` lines without stamps."""

from collections import defaultdict

from n3c_assets.acedb.editing.workspace import Workspace
from n3c_assets.acedb.output.rendering import Renderer
from n3c_assets.acedb.reading.syntax import quote
from n3c_assets.acedb.store.objects import descendants
from n3c_assets.acedb.store.tables import ALIAS, OPEN


def difference(workspace: Workspace) -> list[str]:
    """Paragraphs whose lines start with + or -. Both sides use the objects' latest names."""
    before = workspace.stored(set(workspace.objects))
    holders = [*before.values(), *workspace.objects.values()]
    values = (value for h in holders for entry in descendants(h) for value in entry.values)
    workspace.load_names([*workspace.objects, *(v for v in values if isinstance(v, int))])
    renderer = Renderer(workspace.database.schema, lambda e: workspace.name_of(e).name, {})
    old, new = (
        {(line.entity, line.text): None for h in side.values() for line in renderer.lines(h)}
        for side in (before, workspace.objects)
    )
    changes: dict[int, list[str]] = defaultdict(list)
    for row in (row for rows in workspace.names.values() for row in rows):
        if (row.until == OPEN) != bool(row.fact):
            kind = "alias" if row.kind == ALIAS else "name"
            changes[row.entity].append(f"{'-' if row.fact else '+'} ({kind}) {quote(row.name)}")
    for sign, these, others in (("-", old, new), ("+", new, old)):
        for entity, text in (line for line in these if line not in others):
            changes[entity].append(f"{sign} {text}")
    rows = sorted(map(workspace.name_of, changes), key=lambda row: (row.model.name, row.name))
    return ["\n".join([f"{r.model.name} : {quote(r.name)}", *changes[r.entity]]) for r in rows]

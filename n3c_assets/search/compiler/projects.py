"""The fields that place a document in a Gen3 project, and so decide who may see it."""

from dataclasses import replace

from n3c_assets.search.compiler.ancestors import Ancestors
from n3c_assets.search.compiler.feeds import KEY, ROOT, Derived, Feed
from n3c_assets.search.compiler.level import Field, Group
from n3c_assets.search.compiler.shaping import Shaper
from n3c_assets.search.compiler.values import each, reduced
from n3c_assets.search.graph import Graph, Value
from n3c_assets.search.language.model import Parents, Prop
from n3c_assets.search.language.tree import Text

PROJECT_ID = Text("project_id")
_CODE, _PROGRAM = Text("project_code"), Text("program_name")


def add_own_project(shaper: Shaper) -> None:
    """Give an aggregator the `project_id` of its root, if the mapping has none."""
    level = shaper.level
    if level.feed.labels == ["project"]:
        shaper.add_props([Prop(_CODE, Text("code"))])
        shaper.add_parents(Parents((Text("programs"),), [[Prop(_PROGRAM, Text("name"))]]))
    program, code = level.fields.get(_PROGRAM), level.fields.get(_CODE)
    if own := level.feed.read(PROJECT_ID):
        shaper.add(PROJECT_ID, own)
    elif program and code:
        left, right = (f"({f.value.sql}){'[1]' * f.value.is_array}" for f in (program, code))
        shaper.add(PROJECT_ID, Value(f"{left} || '-' || {right}"), *program.groups, *code.groups)
    else:
        shaper.add(PROJECT_ID, Value("NULL::VARCHAR"))


def add_ancestral_projects(shaper: Shaper, ancestors: Ancestors, claims: Feed | None) -> None:
    """Give a collector one document for each project above a record, and none without one.

    `claims` are the ancestors whose own `project_id` is injected. Projects that they name win.
    """
    reached = ancestors.reached("project")
    rows = f"FROM ({reached.sql}) JOIN ({_projects(shaper.graph)}) USING ({KEY})"
    needs = list(reached.needs)
    if claims and (claim := claims.read(PROJECT_ID)) and not claim.is_array:
        claimed = f"SELECT DISTINCT {ROOT}, {claim.sql} AS id, true AS claimed FROM {claims.name}"
        rows += (
            f" LEFT JOIN ({claimed}) USING ({ROOT}, id)"
            f" QUALIFY claimed OR count(claimed) OVER (PARTITION BY {ROOT}) = 0"
        )
        needs.append(claims)
    feed = Derived(needs, f"SELECT {ROOT}, id, program, code {rows}")
    each_project, all_projects = Group(feed, multiplies=True), Group(feed)
    shaper.add(PROJECT_ID, each_project.output(Value("id")), each_project)
    for name, column in ((_PROGRAM, "program"), (_CODE, "code")):
        shaper.add(name, all_projects.output(reduced("set", Value(column))), all_projects)
    found = all_projects.output(Value("count(*)"))
    shaper.level.exists = Field("", replace(found, sql=f"{found.sql} > 0"), (all_projects,))


def _projects(graph: Graph) -> str:
    step = graph.nodes["project"].steps["programs"]
    code, name = graph.prop("project", "code"), graph.prop("program", "name")
    # The dictionary's reader has checked these.
    assert step.edges
    assert code
    assert name
    return f"""SELECT {KEY}, program || '-' || code AS id, program, code
        FROM (SELECT {step.near} AS {KEY}, {code.sql} AS code FROM {graph.records("project")})
        JOIN {graph.pairs(step.edges)} ON {step.edges.near} = {KEY}
        JOIN (SELECT {step.far} AS parent, {name.sql} AS program FROM {graph.records("program")})
            ON {step.edges.far} = parent"""


def add_resource_path(shaper: Shaper) -> None:
    """Add `auth_resource_path`. No prop may take its place, as Guppy grants access by it."""
    graph, fields = shaper.graph, shaper.level.fields
    project = fields.get(PROJECT_ID) if graph.has_projects else None
    value = project.value if project else Value("NULL")
    path = Value(each(value, graph.resource_path), is_array=value.is_array)
    if value.is_array:
        path = replace(path, sql=f"coalesce({path.sql}, [])")
    fields.pop("auth_resource_path", None)
    shaper.add(Text("auth_resource_path"), path, *(project.groups if project else ()))

"""A class as a table: a row for each object, and a column for each tag."""

from collections.abc import Sequence

from n3c_assets.acedb.models import Attribute, Model
from n3c_assets.acedb.rows import LINK, OWN, PLAIN
from n3c_assets.acedb.store.tables import as_of, named
from n3c_assets.core.sql import identifier, literal, literals

_EARLIEST = "0001-01-01 00:00:00"
_CASTS = {
    "int": "try_cast({0} AS BIGINT)",
    "float": "try_cast({0} AS DOUBLE)",
    "date": "try_cast(replace({0}, '_', ' ') || "
    f"substr('{_EARLIEST}', len({{0}}) + 1) AS TIMESTAMP)",
}


def class_view(model: Model) -> str:
    shown = [a for a in model.attributes if not a.is_grouping and not a.is_ignored]
    columns = ["entity", "name AS id"]
    for attribute in shown:
        name = attribute.name.partition("/")[2].replace("-", "_")
        name += "_tag" * (name in ("entity", "id"))
        columns.append(f"{_column(attribute)} AS {identifier(name)}")
    return f"SELECT {', '.join(columns)} FROM {tagged(model, shown)}"


def tagged(model: Model, attributes: Sequence[Attribute], only: str = "") -> str:
    """A class's objects, with `tags`: for each attribute, a list of each entry's values.

    `only` is a query for the entities wanted.
    """
    own = [a.name for a in attributes] + [s.attribute for a in attributes for s in a.slots]
    inbound = {a.owner.link_name: a.name for a in attributes if a.owner}
    prefixes = (f"starts_with(attribute, {literal(model.namespace + sign)})" for sign in "/.")
    is_own = f"attribute IN ({literals(['', *own])})" if only else " OR ".join(prefixes)
    return f"""(WITH names AS NOT MATERIALIZED {named()},
 live AS NOT MATERIALIZED {as_of("_facts")},
 mine AS (SELECT entity, name FROM names WHERE class = {literal(model.name)}
  {only and f"AND entity IN ({only})"}),
 own AS (SELECT f.*, coalesce(value, name) AS text FROM live f LEFT JOIN names n ON n.entity = ref
  WHERE ({is_own}) AND object IN (SELECT entity FROM mine)),
 parts AS (SELECT entity AS ref, list(text ORDER BY slot) AS texts FROM own
  WHERE slot >= 0 GROUP BY 1),
 entries AS (SELECT object, attribute, origin & {OWN} = 0 AS late, position,
   if(slot = {PLAIN}, [text], texts) AS texts
  FROM own LEFT JOIN parts USING (ref) WHERE entity = object
  UNION ALL SELECT ref, [{literals(["", *inbound.values()])}][list_position(
    [{literals(["", *inbound])}], attribute)], false, min(far_position), [name]
  FROM live JOIN names n ON n.entity = object WHERE attribute IN ({literals(["", *inbound])})
   AND slot <> {LINK} AND ref IN (SELECT entity FROM mine) GROUP BY ALL),
 lists AS (SELECT object, attribute, list(texts ORDER BY late, position) AS texts FROM entries
  GROUP BY ALL)
 FROM mine LEFT JOIN (SELECT object AS entity, map(list(attribute), list(texts)) AS tags FROM lists
  GROUP BY 1) USING (entity))"""


def _column(attribute: Attribute) -> str:
    entries = f"tags[{literal(attribute.name)}]"
    if not attribute.slots:
        return f"{entries} NOT NULL"
    if attribute.is_single and not attribute.repeats:
        return _entry(attribute, f"{entries}[1]")
    return f"[{_entry(attribute, 'e')} FOR e IN coalesce({entries}, [])]"


def _entry(attribute: Attribute, texts: str) -> str:
    if attribute.repeats:
        return texts
    # The values after a choice differ in type from one choice to the next.
    casts = {} if attribute.choices else _CASTS
    values = [
        casts.get(slot.kind, "{0}").format(f"{texts}[{position}]")
        for position, slot in enumerate(attribute.slots, 1)
    ]
    if len(values) == 1:
        return values[0]
    names = (identifier(slot.name.replace("-", "_")) for slot in attribute.slots)
    return "{" + ", ".join(f"{n}: {v}" for n, v in zip(names, values, strict=True)) + "}"

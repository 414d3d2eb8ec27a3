"""The views that SQL users see beside the class views. None of them reads a temp ID."""

from collections.abc import Iterable, Sequence

from n3c_assets.acedb.models import Schema
from n3c_assets.acedb.output.class_views import class_view
from n3c_assets.acedb.rows import LINK, OWN, PLAIN
from n3c_assets.acedb.store.locatables import BIN_BITS, bin_of
from n3c_assets.acedb.store.tables import ALIAS, COLUMNS, OPEN, as_of, named, with_ends
from n3c_assets.core.sql import literal, literals

_LAST_NAMES = f"""(SELECT entity, any_value(class) AS class, arg_max(name, (until, fact)) AS name
    FROM {with_ends("_names")} WHERE kind <> '{ALIAS}' GROUP BY entity)"""
_IS_NAMED = "kind IN ('placement', 'assembly')"
# For each fact of a locatable: its attribute, and its value or reference.
_LOCATABLE_FACTS = (
    ("if(kind = 'assembly', 'locatable/assembly-parent', 'locatable/parent')", "NULL", "object"),
    *(
        (f"'locatable/{column.replace('_', '-')}'", column, "NULL")
        for column in ("min", "max", "strand", "score", "note", "murmur_bin")
    ),
    ("'locatable/method'", "NULL", "method"),
    ("'homology/target'", "NULL", "if(kind = 'homology', target, NULL)"),
    *((f"'homology/{column}'", f"target_{column}", "NULL") for column in ("min", "max", "strand")),
)


def views(schema: Schema) -> dict[str, str]:
    general = {
        "facts": _facts(schema, is_history=False),
        "history": _facts(schema, is_history=True),
        "objects": f"""SELECT entity, class, name, origin = {OWN} AS has_paragraph, time AS since
            FROM {named()} JOIN transactions USING (tx)""",
        "locatables": _locatables(),
        "attributes": _attributes(schema),
    }
    by_class = {}
    for model in schema.classes:
        name = model.namespace.replace("-", "_")
        by_class[f"{name}_class" if name in general or name in COLUMNS else name] = class_view(
            model
        )
    return general | by_class


def _values(rows: Iterable[Sequence[str]], columns: Sequence[str]) -> str:
    listed = [f"({literals(row)})" for row in rows] or [f"({literals([''] * len(columns))})"]
    return f"(VALUES {', '.join(listed)}) AS listed({', '.join(columns)})"


def _facts(schema: Schema, *, is_history: bool) -> str:
    """Stored facts, and those that follow from them: names, coordinates, order and defaults."""

    def rows(table: str) -> str:
        return (
            with_ends(table) if is_history else f"(SELECT *, {OPEN} AS until FROM {as_of(table)})"
        )

    attributes = schema.attributes.values()
    defaults = [
        (a.name, a.slots[0].default)
        for a in attributes
        if a.slots and a.slots[0].default is not None
    ]
    methods = [a.name for a in attributes if a.model.is_class and a.name.endswith("/method")]
    ordered = [a.name for a in attributes if a.is_ordered]
    ids = ((model.name, model.id_attribute) for model in schema.classes)
    pieces = (
        f"{{attribute: {attribute}, value: {value}::VARCHAR, ref: {ref}::BIGINT}}"
        for attribute, value, ref in _LOCATABLE_FACTS
    )
    ends = """, r.tx AS retracted_tx, r.time AS retracted_time, r.curator AS retracted_by"""
    return f"""SELECT f.entity, attribute, coalesce(value, v.name, ref::VARCHAR) AS value, ref,
            f.tx, t.time, t.curator, t.stamp, o.class, o.name AS object{ends * is_history}
        FROM (
            SELECT object, entity, attribute,
                coalesce(value, if(slot = {PLAIN}, fill, NULL)) AS value, ref, tx, until
            FROM {rows("_facts")} LEFT JOIN {_values(defaults, ("attribute", "fill"))}
                USING (attribute)
            UNION ALL SELECT entity, entity, if(kind = '{ALIAS}', 'ace/alias', id), name, NULL, tx,
                until FROM {rows("_names")} JOIN {_values(ids, ("class", "id"))} USING (class)
            UNION ALL SELECT object, entity, 'locatable/method', NULL, ref, tx, until
                FROM {rows("_facts")} WHERE attribute IN ({literals(["", *methods])})
                AND slot = {PLAIN} AND ref IS NOT NULL
            UNION ALL SELECT object, ref, 'ordered/index', (row_number() OVER (
                    PARTITION BY entity, attribute ORDER BY until DESC, origin & {OWN} = 0, position
                ) - 1)::VARCHAR, NULL, tx, until
                FROM {rows("_facts")} WHERE attribute IN ({literals(["", *ordered])})
                AND slot = {LINK}
            UNION ALL FROM (
                SELECT if({_IS_NAMED}, target, object), if({_IS_NAMED}, target, entity),
                    unnest([{", ".join(pieces)}], recursive := true), tx, until
                FROM {rows("_locatables")}
            ) AS located(object, entity, attribute, value, ref) WHERE value NOT NULL OR ref NOT NULL
        ) f
        LEFT JOIN {_LAST_NAMES} o ON o.entity = f.object
        LEFT JOIN {_LAST_NAMES} v ON v.entity = f.ref
        LEFT JOIN transactions t ON t.tx = f.tx
        {"LEFT JOIN transactions r ON r.tx = greatest(f.until, f.tx)" * is_history}"""


def _locatables() -> str:
    """Features of a placed Feature_data or Homol_data lie on the sequence that holds it."""
    return f"""WITH located AS NOT MATERIALIZED {as_of("_locatables")},
        names AS NOT MATERIALIZED (SELECT entity, class, name FROM {named()}),
        containers AS (
            SELECT located.* FROM located JOIN names ON names.entity = target
            WHERE kind = 'placement' AND min NOT NULL
                AND lower(class) IN ('feature_data', 'homol_data')
        ), shifted AS (
            SELECT l.* REPLACE (
                coalesce(c.object, l.object) AS object,
                coalesce(if(c.strand = 'negative', c.max - l.max, c.min + l.min), l.min) AS min,
                coalesce(if(c.strand = 'negative', c.max - l.min, c.min + l.max), l.max) AS max,
                if(c.strand = 'negative', if(l.strand = 'negative', 'positive', 'negative'),
                    l.strand) AS strand,
                coalesce(c.murmur_bin, l.murmur_bin) >> {BIN_BITS} AS murmur_bin
            ), c.target AS container
            FROM located l LEFT JOIN containers c ON c.target = l.object AND NOT l.{_IS_NAMED}
        )
        SELECT if({_IS_NAMED}, target, s.entity) AS entity, s.kind,
            attribute, t.class, t.name, p.class AS parent_class, p.name AS parent,
            c.name AS container, min, max, strand, m.name AS method, score::DOUBLE AS score, note,
            target_min, target_max, target_strand,
            murmur_bin * {1 << BIN_BITS} + {bin_of("min", "max")} AS murmur_bin, s.tx
        FROM shifted s LEFT JOIN names p ON p.entity = object LEFT JOIN names t ON t.entity = target
        LEFT JOIN names c ON c.entity = container LEFT JOIN names m ON m.entity = method"""


def _attributes(schema: Schema) -> str:
    rows = (
        (
            attribute.name,
            " ".join(attribute.tags),
            " ".join(f"{slot.name}:{slot.kind}" for slot in attribute.slots),
            "component" if attribute.is_component else "plain",
            attribute.owner.name if attribute.owner else "",
        )
        for attribute in schema.attributes.values()
        if not attribute.is_grouping
    )
    columns = ("attribute", "tags", "slots", "kind", "stored_as")
    return f"""SELECT * REPLACE (coalesce(nullif(stored_as, {literal("")}), attribute) AS stored_as)
        FROM {_values(rows, columns)}"""

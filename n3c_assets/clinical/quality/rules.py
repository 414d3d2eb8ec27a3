"""The kinds of rule, and checks: a rule applied to one table, column or concept."""

from typing import Literal, NamedTuple, cast

from n3c_assets.clinical.catalogue import catalogue_rows

Level = Literal["error", "warn", "off"]
CATEGORIES = ("Conformance", "Completeness", "Plausibility")
# What reading a submission finds, as far as the settings may change its level.
FIRST_GATE_RULES = (
    *("unreadable_file", "missing_columns", "unknown_files", "unknown_columns", "title_lines"),
    *("no_manifest", "other_site", "other_model", "row_counts", "no_persons"),
)


class Rule(NamedTuple):
    name: str
    # `dqd` for OHDSI's rules. The rest are ours: `n3c`, `covid`, `own`, `drift`, `peers`, `custom`.
    origin: str
    scope: str
    category: str
    title: str
    meaning: str
    remedy: str
    level: Level = "warn"
    threshold: float | None = None
    subcategory: str = ""
    context: str = "Verification"
    is_fatal: bool = False
    # With a smaller denominator the rule does not apply.
    least_rows: int = 0
    # What it counts; nothing if its counts say only yes or no.
    unit: str = "row"


RULES = {
    row["rule"]: Rule(
        name=row["rule"],
        origin=row["origin"],
        scope=row["scope"],
        category=row["category"],
        title=row["title"],
        meaning=row["meaning"],
        remedy=row["remedy"],
        level=cast(Level, row["level"]),
        threshold=float(row["threshold"]) if row["threshold"] else None,
        subcategory=row["subcategory"],
        context=row["context"],
        is_fatal=bool(row["is_fatal"]),
        least_rows=int(row["least_rows"] or 0),
        unit=row["unit"],
    )
    for row in catalogue_rows("quality/rules.csv")
}


class Check(NamedTuple):
    rule: Rule
    table: str
    field: str = ""
    # A concept id, a list of them, or the name of a group of concepts.
    concept: str = ""
    # What the rule needs to know besides, such as a bound or a second column.
    argument: str = ""
    threshold: float | None = None
    note: str = ""
    unit_concept: str = ""

    @property
    def id(self) -> str:
        parts = (self.rule.scope, self.rule.name, self.table, self.field, self.concept)
        return "_".join(filter(None, (*parts, self.unit_concept))).replace(" ", "").lower()

    @property
    def place(self) -> str:
        column = ".".join(filter(None, (self.table, self.field)))
        return f"{column} ({self.concept})" if column and self.concept else column or self.concept

    @property
    def heading(self) -> str:
        return f"{self.rule.title} in {'table ' * (self.place == self.table)}{self.place}"


def default_check(
    name: str, table: str, field: str = "", concept: str = "", argument: str = ""
) -> Check:
    return Check(RULES[name], table, field, concept, argument, RULES[name].threshold)

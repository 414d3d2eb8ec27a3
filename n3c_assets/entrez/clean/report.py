"""The page that explains a cleaning: each decision, the size saved and the schema."""

from collections.abc import Sequence
from typing import NamedTuple

from n3c_assets.core.reports import render_page
from n3c_assets.core.text import counted
from n3c_assets.entrez.clean.plan import SPARSE, SPELLINGS, Column, Plan
from n3c_assets.entrez.tables import MAIN

REPORT_FILE = "report.html"
_LINE, _GAP, _MOST_COLUMNS_DRAWN, _LONGEST_LABEL = 18, 16, 8, 38
_BOX_WIDTH, _LANES = 300, (0, 400, 800)


class _Box(NamedTuple):
    name: str
    rows: int
    lines: list[str]
    x: int
    y: int
    height: int
    # Where its link meets the main table: the edge, and the line of the foreign key.
    anchor: tuple[int, int] | None


def summary(plan: Plan) -> str:
    moved = {
        "sparse": len(plan.with_fate("sparse")),
        "identical": len(plan.with_fate("alias")),
        f"in {counted(len(plan.lookups), 'look-up')}": len(
            plan.with_fate("one_to_one", "many_to_one")
        ),
    }
    fates = ", ".join(f"{number:,} {fate}" for fate, number in moved.items())
    key = f"key {' + '.join(plan.keys[0])}" if plan.keys else "no key"
    change = f"{abs(plan.share_saved):.0%} {'smaller' if plan.share_saved >= 0 else 'larger'}"
    return (
        f"{counted(plan.rows, 'row')}, {counted(len(plan.columns), 'column')}: "
        f"{len(plan.with_fate('kept')):,} kept, {fates}; {key}; {change}."
    )


def render_report(title: str, plan: Plan, notes: Sequence[str] = ()) -> str:
    boxes = _boxes(plan)
    return render_page(
        "n3c_assets.entrez",
        "cleaning.html",
        title=title,
        summary=summary(plan),
        notes=notes,
        plan=plan,
        decisions=[(column, *_decision(plan, column)) for column in plan.columns],
        boxes=boxes,
        box_width=_BOX_WIDTH,
        line=_LINE,
        height=max(box.y + box.height for box in boxes) + 2,
    )


def _decision(plan: Plan, column: Column) -> tuple[str, str]:
    """The table that holds a column, and why."""
    if column.fate == "sparse":
        return SPARSE, f"{1 - column.filled / plan.rows:.1%} empty"
    if column.fate == "alias":
        return "", f"dropped, as it is identical to {column.source}"
    if column.fate != "kept":
        relation = "one to one with" if column.fate == "one_to_one" else "determined by"
        return plan.lookups[column.source], f"{relation} {column.source}"
    if column.name in plan.lookups:
        return MAIN, f"foreign key to {plan.lookups[column.name]}"
    return MAIN, "candidate key" if any(column.name in key for key in plan.keys) else "kept"


def _boxes(plan: Plan) -> list[_Box]:
    """The main table in the middle, and each other table on the side with more room."""

    def box(name: str, keys: list[str], others: list[str], x: int, y: int) -> _Box:
        shown = others[:_MOST_COLUMNS_DRAWN]
        more = [f"… {len(others) - len(shown)} more"] * (len(others) > len(shown))
        lines = [text[:_LONGEST_LABEL] for text in (*(f"◆ {k}" for k in keys), *shown, *more)]
        return _Box(name, plan.tables[name].rows, lines, x, y, _LINE * (len(lines) + 2), None)

    sides = [(n, plan.row_column, ["column", "value"]) for n in (SPARSE, SPELLINGS)]
    sides += [(name, key, plan.in_lookup(key)) for key, name in plan.lookups.items()]
    keys = [plan.row_column, *plan.lookups]
    others = [column.name for column in plan.with_fate("kept") if column.name not in keys]
    boxes = [box(MAIN, keys, others, _LANES[1], 1)]
    used = {_LANES[0]: 1, _LANES[2]: 1}
    for name, key, columns in (side for side in sides if side[0] in plan.tables):
        lane = min(used, key=used.__getitem__)
        edge = _LANES[1] + _BOX_WIDTH * (lane > _LANES[1])
        side = box(name, [key], columns, lane, used[lane])
        boxes.append(side._replace(anchor=(edge, _LINE * (keys.index(key) + 2))))
        used[lane] += side.height + _GAP
    return boxes

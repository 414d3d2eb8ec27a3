"""What a derived table declares."""

from typing import NamedTuple


class Derivation(NamedTuple):
    """Queries over the site's tables as `omop.<table>`, which hold keys and no suppressed row.

    `private.<table>` has the suppressed rows too. `ingredients` has each drug's, and `changed`
    the sent concepts that mapping replaced or moved.
    """

    inputs: tuple[str, ...]
    # New rows, with the text that identifies each as `_source_id`.
    made: str = ""
    # The site's own rows that stay. The others count as merged. It may read the new rows, `made`.
    kept: str = ""
    # The new rows that stay. It may read `kept`.
    added: str = "FROM made"


def merged_spans(spans: str, group: str, gap_days: int) -> str:
    """Join spans of `started` and `ended` that lie at most `gap_days` apart.

    The result has the group, `started`, `ended`, `spans` and the uncovered `gap_days`.
    """
    return f"""SELECT {group}, first AS started, max(ended) AS ended, count(*) AS spans,
            coalesce(sum(gap) FILTER (gap BETWEEN 1 AND {gap_days}), 0) AS gap_days
        FROM (
            SELECT *, max(CASE WHEN gap IS NULL OR gap > {gap_days} THEN started END)
                OVER (PARTITION BY {group} ORDER BY started) AS first
            FROM (
                SELECT *, started - max(ended) OVER (PARTITION BY {group} ORDER BY started
                    ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS gap
                FROM (SELECT {group}, started, greatest(started, ended) AS ended FROM ({spans})
                    WHERE started IS NOT NULL)))
        GROUP BY {group}, first"""

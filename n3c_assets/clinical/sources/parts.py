"""What an adapter gives back: queries over the source's tables, which it names `sent.<table>`.

Every query for rows or events has `_file`, `_line` and `_source_id`, the text from which the key
is made. Links hold the `_source_id` of the row that they point to.
"""

from typing import NamedTuple

# In an `Events` query with the column `implied_table`, each row names its own.
BY_ROW = ""


class Rows(NamedTuple):
    """Rows for one OMOP table. The query has any of that table's columns but its key.

    Where one source row gives several, `_is_extra` marks all but one.
    """

    table: str
    source_table: str
    query: str
    # Names a further kind of row that the same source rows give, such as a visit's payer.
    by_product: str = ""


class Events(NamedTuple):
    """Coded events, which go to the table of their concept's domain, else to `table`.

    The query has `system` and `code`, or `concept_id`, and any columns of `mapping.event_tables`.
    `answer_code` may hold a LOINC answer or a SNOMED code for the value.
    """

    table: str
    source_table: str
    query: str
    by_product: str = ""
    # A look-up from which the query takes every row's code. Each OMOP table then reads only its
    # own codes' rows, which saves much where one source table feeds them all.
    codes_from: str = ""


class Merged(NamedTuple):
    """Source rows that give no row of their own, because they are part of another."""

    source_table: str
    query: str


class Lookup(NamedTuple):
    """A query that is run once and stored, for the later parts to read as `sent.<name>`."""

    name: str
    query: str


Part = Rows | Events | Merged | Lookup

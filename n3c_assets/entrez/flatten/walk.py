"""Reading every value of a record into rows."""

import re
from collections import defaultdict
from collections.abc import Collection

from lxml import etree

from n3c_assets.entrez.flatten.moulds import Moulds, Row, Rows
from n3c_assets.entrez.flatten.naming import Place
from n3c_assets.entrez.flatten.repair import Element, Repair, UnreadableError, parse
from n3c_assets.entrez.tables import MAIN

_HTML = re.compile(r"<(p|div|span|a|br|ul|ol|h\d|table|font|i|b|u|em|strong|su[bp])\b", re.I)


class Flattener:
    """Collects rows by table. If `newly_repeated` fills, they are incomplete: start again."""

    def __init__(self, repeated: Collection[str]) -> None:
        self.repeated = frozenset(repeated)
        self.tables: dict[str, list[Row]] = defaultdict(list)
        self.paths: set[str] = set()
        self.newly_repeated: set[str] = set()
        self._root = Place(repeated, self.paths)
        self._moulds = Moulds(self._walk)
        self._rows: Rows = []
        self._items: dict[str, int] = {}
        self._repairs: list[Repair] = []
        self._last: list[tuple[Element, Place, Row, bool]] = []

    def add(self, number: int, source: str, xml: bytes) -> list[Repair]:
        """Add one record and return its repairs, or raise UnreadableError and add nothing."""
        rows, repairs = self._moulds.rows(xml) or self._walk(xml)
        rows[0][1]["_source"] = source
        for table, row in rows:
            row["_record"] = number
            self.tables[table].append(row)
        return repairs

    def _walk(self, xml: bytes) -> tuple[Rows, list[Repair]]:
        """A record's rows, of which the first is that of `main`, and its repairs."""
        row: Row = {"_record": 0, "_source": ""}
        self._rows, self._items, self._repairs, self._last = [(MAIN, row)], {}, [], []
        self._read(parse(xml, self._repairs), self._root, row)
        for field in self._last:
            self._read(*field)
        return self._rows, self._repairs

    def _read(self, element: Element, place: Place, row: Row, is_item: bool = False) -> None:
        # This runs for every element of millions of records, so `_put` is spelled out in it.
        for name, value in () if is_item else element.items():
            column = place.attributes[name]  # type: ignore[index]
            if column in row or place.names_platform:
                _put_attribute(row, place, str(name), str(value))
            else:
                row[column] = value
        if len(element):
            self._read_children(element, place, row, is_item and element.get("Type") == "List")
            return
        text = (element.text or "").strip()
        if place.is_field and text.startswith("<") and self._read_fragment(text, place, row):
            return
        if text or (place.keeps_empty and (is_item or not element.keys())):
            column = place.column
            row[place.spare_column(column, row) if column in row else column] = text

    def _read_children(self, element: Element, place: Place, row: Row, is_list: bool) -> None:
        places = place.members if is_list else place.children
        is_mixed = (text := element.text) and not text.isspace()
        for child in element:
            name = child.tag
            # In version 1 summaries, an Item's attributes only give its name and type.
            item_name = child.get("Name") if name == "Item" else None
            inner = places[item_name or name]
            if inner.is_inline or ((tail := child.tail) and not tail.isspace()):
                is_mixed = True
                if inner.is_inline:
                    continue
            if inner.is_row:
                target = self._new_row(inner, row)
            elif inner.last_parent is element:
                self.newly_repeated.add(inner.path)
                continue
            else:
                target, inner.last_parent = row, element
            if inner.name_column:
                _put(target, inner, inner.name_column, item_name or name)
            if inner.is_read_last:
                self._last.append((child, inner, target, bool(item_name)))
            else:
                self._read(child, inner, target, bool(item_name))
        if is_mixed:
            _put(row, place, place.column, "".join(map(str, element.itertext())).strip())
            _put(row, place, f"{place.column}_markup", _inner_xml(element))

    def _new_row(self, place: Place, parent: Row) -> Row:
        self._items[place.table] = item = self._items.get(place.table, 0) + 1
        row: Row = {"_record": 0, "_item": item}
        if "_item" in parent:
            row["_parent_item"] = parent["_item"]
        self._rows.append((place.table, row))
        return row

    def _read_fragment(self, text: str, place: Place, row: Row) -> bool:
        """Read a field that holds escaped XML. Escaped HTML, and what only looks so, is text."""
        if not place.is_fragment and (_HTML.match(text) or not text.endswith(">")):
            return False
        repairs: list[Repair] = []
        try:
            fragment = parse(f"<fragment>{text}</fragment>", repairs)
        except UnreadableError as error:
            if place.is_fragment:
                raise UnreadableError(f"{place.step} {error}") from None
            return False
        if repairs and not place.is_fragment:
            return False
        self._repairs += [Repair(f"{place.step}/{r.field}", r.fault) for r in repairs]
        self._read_children(fragment, place, row, is_list=False)
        return True


def _put(row: Row, place: Place, column: str, value: str) -> None:
    row[place.spare_column(column, row) if column in row else column] = value


def _put_attribute(row: Row, place: Place, name: str, value: str) -> None:
    if place.names_platform:
        _put(row, place, "instrument_platform", name)
        _put(row, place, "instrument_model", value)
    else:
        _put(row, place, place.attributes[name], value)


def _inner_xml(element: Element) -> str:
    whole = etree.tostring(element, encoding="unicode", with_tail=False)
    return whole[whole.index(">") + 1 : whole.rindex("<")].strip()

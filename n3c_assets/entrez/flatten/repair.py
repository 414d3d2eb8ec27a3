"""Strict parsing first; then only those repairs that cannot move a value to another field."""

import re
import threading
from html.entities import html5
from typing import NamedTuple

from lxml import etree

Element = etree._Element

_NAME = r"[A-Za-z_][\w.:-]*+"
_MARKUP = re.compile(
    r"(<!--.*?(?:-->|\Z)|<!\[CDATA\[.*?(?:\]\]>|\Z)|<\?[^<>]*\?>|"
    rf"""</{_NAME}\s*>|<{_NAME}(?:\s+{_NAME}\s*=\s*(?:"[^"]*+"|'[^']*+'))*+\s*/?>)""",
    re.DOTALL,
)
_FIELD = re.compile(rf'<(?:Item\s+Name="([^"]+)"|({_NAME}))')
_AMPERSAND = re.compile(r"&(?:(\w{1,32});|#(\d{1,7});|#x([0-9a-fA-F]{1,6});)?", re.ASCII)
_CONTROL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_UNDECODED = re.compile("[\udc80-\udcff]")
_SUSPECT = re.compile(rf"[<\]]|&(?!(?:amp|lt|gt|quot);)|{_CONTROL.pattern}|{_UNDECODED.pattern}")
_PREFIX = re.compile(r"[<\s]([A-Za-z_][\w.-]*+):(?=[A-Za-z_])")
_XML_ENTITIES = ("amp", "lt", "gt", "quot", "apos")
_CONTROL_PICTURES = 0x2400


class UnreadableError(Exception):
    """No safe repair makes the record readable."""


class Repair(NamedTuple):
    field: str
    fault: str


class _Parsers(threading.local):
    def __init__(self) -> None:
        self.strict = etree.XMLParser(
            resolve_entities=False,
            load_dtd=False,
            no_network=True,
            remove_comments=True,
            remove_pis=True,
            collect_ids=False,
            huge_tree=True,
        )


_parsers = _Parsers()


def parse(xml: bytes | str, repairs: list[Repair]) -> Element:
    """Parse one element, and add what had to be repaired to `repairs`."""
    try:
        return etree.fromstring(xml, _parsers.strict)
    except (etree.XMLSyntaxError, ValueError):
        text = xml if isinstance(xml, str) else xml.decode(errors="surrogateescape")
    mended = _mended(text, repairs)
    # A namespace may have been declared on the envelope, which is not parsed.
    prefixes = set(_PREFIX.findall(mended)) - {"xml", "xmlns"}
    declared = "".join(f' xmlns:{prefix}="urn:{n}"' for n, prefix in enumerate(prefixes))
    try:
        holder = etree.fromstring(f"<holder{declared}>{mended}</holder>", _parsers.strict)
    except (etree.XMLSyntaxError, ValueError) as error:
        raise UnreadableError(f"is not well formed: {str(error).split(', line')[0]}") from None
    if len(holder) != 1 or (holder.text or holder[0].tail or "").strip():
        raise UnreadableError("is not one element")
    return holder[0]


def _mended(xml: str, repairs: list[Repair]) -> str:
    # Text and markup alternate, starting and ending with text.
    parts = _MARKUP.split(xml)
    field, named_up_to = "", 1
    for index, part in enumerate(parts):
        if not _SUSPECT.search(part, index % 2):
            continue
        openings = filter(None, map(_FIELD.match, reversed(parts[named_up_to : index + 1 : 2])))
        field = next((found[1] or found[2] for found in openings), field)
        named_up_to = index | 1
        faults: list[str] = []
        if index % 2 == 0:
            in_leaf = 0 < index < len(parts) - 1 and _enclose(parts[index - 1], parts[index + 1])
            part = _mended_text(part, in_leaf, faults)
        elif _FIELD.match(part):
            part = "<" + _without_brackets(_mended_references(part[1:], faults), faults)
        parts[index] = _mended_characters(part, faults)
        repairs += [Repair(_mended_characters(field, []), fault) for fault in dict.fromkeys(faults)]
    return "".join(parts)


def _enclose(before: str, after: str) -> bool:
    return after.startswith("</") and not before.startswith("</") and not before.endswith("/>")


def _mended_text(text: str, in_leaf: bool, faults: list[str]) -> str:
    # Before a letter, `<` is more likely a tag cut in half, unless it is amid a field's text.
    amid_text = in_leaf and not text.lstrip().startswith("<") and not re.search(r'</|="', text)
    if not amid_text and re.search(r"<[A-Za-z_/]", text):
        raise UnreadableError("has a tag that is cut or broken")
    text = _without_brackets(_mended_references(text, faults), faults)
    if "]]>" in text:
        faults.append("bare ]]>")
    return text.replace("]]>", "]]&gt;")


def _without_brackets(text: str, faults: list[str]) -> str:
    if "<" in text:
        faults.append("bare <")
    return text.replace("<", "&lt;")


def _mended_references(text: str, faults: list[str]) -> str:
    def mend(found: re.Match[str]) -> str:
        name, decimal, hexadecimal = found.groups()
        code = int(decimal) if decimal else int(hexadecimal, 16) if hexadecimal else None
        if name in _XML_ENTITIES:
            return found[0]
        if name and f"{name};" in html5:
            faults.append("HTML entity")
            return "".join(f"&#{ord(sign)};" for sign in html5[f"{name};"])
        if code is not None and code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF:
            return chr(code) if _CONTROL.match(chr(code)) else found[0]
        faults.append("bare &")
        return "&amp;" + found[0][1:]

    return _AMPERSAND.sub(mend, text)


def _mended_characters(text: str, faults: list[str]) -> str:
    text, controls = _CONTROL.subn(lambda c: chr(min(_CONTROL_PICTURES + ord(c[0]), 0xFFFD)), text)
    text, undecoded = _UNDECODED.subn(lambda byte: f"\\x{ord(byte[0]) & 0xFF:02x}", text)
    if controls:
        faults.append("control character")
    if undecoded:
        faults.append("bytes that are not UTF-8")
    return text

"""Pairing the two ends of each XREF, so that a link is stored once."""

from n3c_assets.acedb.models.schema import Attribute, Model, Schema, Slot

_OUTBOUND = ("XREF", "OUTXREF", "YESXREF")


def pair_xrefs(schema: Schema) -> None:
    ends = {
        attribute: _other_end(attribute.slots[0], model)
        for model in schema.classes
        for attribute in model.attributes
        if attribute.slots and attribute.slots[0].xref
    }
    for attribute, other in ends.items():
        marker = attribute.slots[0].xref
        attribute.is_ignored = marker == "NOXREF"
        if other is None or other is attribute or not _can_be_inbound(attribute) or other.inbound:
            continue
        is_plain_pair = marker == other.slots[0].xref == "XREF" and ends.get(other) is attribute
        if marker == "INXREF" or (is_plain_pair and _claim(other) > _claim(attribute)):
            _unify(owner=other, inbound=attribute)
    for attribute, other in ends.items():
        if other and not any(
            end.owner or end.inbound or end.is_ignored for end in (attribute, other)
        ):
            # Where three tags name each other in turn, each line stays as it was written.
            attribute.slots[0].mirror = other if ends.get(other) in (None, attribute) else None
    paired = {attribute.slots[0] for attribute, other in ends.items() if other}
    for attribute in schema.attributes.values():
        # An XREF in a hash or in a later value fills its other end, which cannot name it in turn.
        for slot in attribute.all_slots:
            if slot.xref in _OUTBOUND and slot not in paired:
                other = _other_end(slot)
                is_free = other and not (ends.get(other) or other.inbound or other.is_ignored)
                slot.mirror = other if is_free else None
        attribute.has_mirror = any(slot.mirror for slot in attribute.all_slots)


def _other_end(slot: Slot, home: Model | None = None) -> Attribute | None:
    """The attribute that an XREF names, if its first value leads back: to `home`, or anywhere."""
    for other in slot.target.attributes if slot.target else []:
        back = other.slots[0].target if other.slots else None
        if back and home in (back, None) and other.tags[-1].lower() == slot.xref_tag.lower():
            return other
    return None


def _can_be_inbound(attribute: Attribute) -> bool:
    return len(attribute.slots) == 1 and not attribute.repeats and not attribute.inbound


def _claim(attribute: Attribute) -> tuple[bool, bool, bool, str]:
    """Of two plain ends, the one that says more owns the link."""
    has_more = len(attribute.slots) > 1 or attribute.repeats
    return has_more, attribute.slots[0].unique, attribute.is_component, attribute.name


def _unify(owner: Attribute, inbound: Attribute) -> None:
    if not owner.owner:
        inbound.owner, owner.inbound = owner, inbound
        owner.is_component |= inbound.is_component

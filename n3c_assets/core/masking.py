"""Masking of small counts in anything that leaves the centre."""

SMALLEST_SHOWN = 20
MASKED = f"<{SMALLEST_SHOWN}"


def is_small(count: int) -> bool:
    return 0 < count < SMALLEST_SHOWN


def masked(count: int) -> str:
    return MASKED if is_small(count) else f"{count:,}"

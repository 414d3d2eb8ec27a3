"""The plausible range of a measurement in the unit that it was sent in."""


def plausible_range(concept: int, unit: int) -> tuple[float, float] | None:
    return None

"""Rules for ZIP codes and cities."""

from n3c_assets.clinical.privacy.rules import Rule, one_of
from n3c_assets.core.engine import Connection
from n3c_assets.core.sql import literals

# Three-digit areas of 20,000 people or fewer, by the censuses of 2000 and of 2020.
_SMALL_IN_2000 = "036 059 063 102 203 556 692 790 821 823 830 831 878 879 884 890 893"
_SMALL_IN_2020 = "036 059 102 202 203 204 205 369 556 692 753 772 821 823 878 879 884 893"
SMALL_AREAS = sorted({*_SMALL_IN_2000.split(), *_SMALL_IN_2020.split()})

_SPELLINGS = r"'^\s*(?:(\d{5})(?:[- ]?\d{4})?(?:\.0)?|(\d{3})(?:[xX]{2})?)\s*$'"
# Five digits, three digits or NULL. Every other rule looks at this, so no spelling escapes it.
_TIDY = (
    rf"CASE WHEN regexp_matches(zip, {_SPELLINGS}) THEN regexp_replace(zip, {_SPELLINGS}, '\1\2') "
    "END"
)
_IS_SMALL = f"({_TIDY})[1:3] IN ({literals(SMALL_AREAS)})"


def _is_tribal(tribal_zips: tuple[str, ...]) -> str:
    listed = f"[{literals(tribal_zips)}]::VARCHAR[]"
    return f"""length({_TIDY}) = 5
        AND (list_contains({listed}, {_TIDY}) OR list_contains({listed}, ({_TIDY})[1:3]))"""


def limited_zip_rules(tribal_zips: tuple[str, ...]) -> list[Rule]:
    return [
        Rule("not a ZIP code", f"zip IS NOT NULL AND ({_TIDY}) IS NULL"),
        Rule("small area", _IS_SMALL, "'00000'"),
        Rule("tribal area", _is_tribal(tribal_zips), f"({_TIDY})[1:3]"),
        Rule("ZIP code in another form", f"zip <> {_TIDY}", _TIDY),
    ]


def three_digit_zip_rules() -> list[Rule]:
    """For the ZIP codes of the Limited Data Set, where a small area's is already 00000."""
    return [Rule("ZIP code cut to three digits", "length(zip) > 3", "zip[1:3]")]


def city_rules(connection: Connection, rows: str, tribal_zips: tuple[str, ...]) -> list[Rule]:
    """A city passes if the postal service knows it by the row's ZIP code, so it adds nothing."""
    import zipcodes

    sent = connection.execute(
        f"SELECT DISTINCT {_TIDY} AS tidy FROM {rows} WHERE city IS NOT NULL AND length(tidy) = 5"
    ).fetchall()
    codes = {code for (code,) in sent}
    known = [
        f"{place['zip_code']} {city.lower()}"
        # Each look-up scans the whole list, so there is one for each region.
        for region in {code[:2] for code in codes}
        for place in zipcodes.similar_to(region)
        if place["zip_code"] in codes
        for city in (place["city"], *place["acceptable_cities"], *place["unacceptable_cities"])
    ]
    confirmed = f"({_TIDY}) || ' ' || lower(trim(city)) IN ({one_of(known)})"
    return [
        Rule("small area", f"city IS NOT NULL AND {_IS_SMALL}"),
        Rule("tribal area", f"city IS NOT NULL AND {_is_tribal(tribal_zips)}"),
        Rule("not its ZIP code's city", f"city IS NOT NULL AND ({confirmed}) IS NOT TRUE"),
    ]

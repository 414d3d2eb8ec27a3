"""The operator's privacy lists, where a misread is a leak."""

import pytest

from n3c_assets.clinical.privacy.lists import load_lists
from n3c_assets.core.errors import InputError
from n3c_assets.core.project import Project


@pytest.fixture
def listed(project):
    def load(*values):
        rows = "".join(f'"{value}"\n' for value in values)
        project.path("list.csv").write_text(f"source_value\n{rows}", encoding="utf-8")
        configured = Project(project.home, {"privacy": {"sensitive_concepts": "list.csv"}})
        return {entry.source_value for entry in load_lists(configured).sensitive}

    return load


def test_a_code_is_listed_as_the_data_writes_it(listed):
    found = listed("250.00", "12345.0", "8302\u20132", "\u200bB20", "HIV, type 1", "0002-1682-01")
    assert {"250.00", "12345", "8302-2", "B20", "HIV, type 1", "0002-1682-01"} <= found
    assert "250" not in found


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("2/1/8302", "a spreadsheet"),
        ("1.23457E+11", "a spreadsheet"),
        ("F10.*", "a pattern"),
        ("B20-B24", "a range"),
        ("B20, Z21", "several codes"),
    ],
)
def test_an_entry_that_would_match_nothing_stops_the_run(listed, value, cause):
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        listed("B20", value)

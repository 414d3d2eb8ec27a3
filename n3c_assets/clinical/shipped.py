"""The small tables that ship beside the code."""

import csv
from pathlib import Path


def shipped_rows(module_file: str, name: str) -> list[dict[str, str]]:
    with (Path(module_file).parent / name).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))

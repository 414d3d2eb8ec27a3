"""The manual's pages, and the examples in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, *languages):
    text = page.read_text(encoding="utf-8")
    blocks = re.findall(r"^ *```(\w*)\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    return [block for language, block in blocks if language in languages]


def commands_in(page):
    """The arguments of each `n3c` command in a page's shell examples."""
    found = []
    for block in examples(page, "sh", "bash", "console", ""):
        lines = re.finditer(r"""^ *(?:\$ )?n3c ((?:"[^"]*"|'[^']*'|\\\n|[^\n|>])*)""", block, re.M)
        found += [shlex.split(line[1].replace("\\\n", " "), comments=True) for line in lines]
    return found


def without_project(arguments):
    return arguments[2:] if arguments[0] == "-C" else arguments

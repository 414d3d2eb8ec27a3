"""Writes docs/reference.md from the commands, the settings and the graph: `make docs`."""

import json
import re
import tempfile
from pathlib import Path

from pydantic_core import to_jsonable_python
from typer.main import get_command

from n3c_assets.cli.main import app
from n3c_assets.clinical.quality.rules import RULES
from n3c_assets.core.project import all_sections
from n3c_assets.orchestration.build import build_definitions

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"


def _prose(text):
    """Text on one line, with nothing that Markdown would take for a tag or a cell's end."""
    parts = " ".join((text or "").split()).replace("|", "\\|").split("`")
    parts[::2] = [re.sub(r"([<*])", r"\\\1", part) for part in parts[::2]]
    return "`".join(parts)


def _table(headings, rows):
    rows = [[_prose(cell) for cell in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *rows)]
    return ["\n".join(lines)] if rows else []


def commands(command=None, words=("n3c",)):
    """Each command that can be run, by its words."""
    command = command or get_command(app)
    if not hasattr(command, "commands"):
        return {words: command}
    found = (commands(child, (*words, name)) for name, child in command.commands.items())
    own = {words: command} if command.invoke_without_command else {}
    return own | {name: leaf for leaves in found for name, leaf in leaves.items()}


def _parameters(command):
    context = command.make_context("n3c", [], resilient_parsing=True)
    records = filter(None, (parameter.get_help_record(context) for parameter in command.params))
    return [(f"`{name}`", meaning) for name, meaning in records]


def _commands():
    yield "## Commands"
    yield (
        "`n3c -C DIR …` names the project; otherwise `N3C_HOME` does, then the current folder. The "
        "exit status is 0 when done, 1 when the data was read and did not pass, and 2 when the "
        "input or the call is unusable. It is 141 if the reader of a pipe leaves early. Results go "
        "to stdout and everything else to stderr."
    )
    for words, command in commands().items():
        yield from (f"### {' '.join(words)}", _prose(command.help))
        yield from _table(["Argument", "Meaning"], _parameters(command))


def _setting(name, field):
    default = to_jsonable_python(field.get_default(call_default_factory=True))
    shown = "" if default in (None, "", {}, []) else f"`{json.dumps(default)}`"
    return f"`{name}`", shown, field.description


def _settings():
    yield "## Settings"
    yield (
        "These are the tables of `n3c.toml`. The variable `N3C_<TABLE>__<KEY>` overrides a key. A "
        "secret is never in that file: it is read from `N3C_<NAME>`, else from the file that "
        "`N3C_<NAME>_FILE` names, else from `secrets/<name>` in the project."
    )
    for section in all_sections():
        yield from (f"### [{section.table}]", _prose(section.__doc__))
        rows = (_setting(*item) for item in section.model_fields.items())
        yield from _table(["Key", "Default", "Meaning"], rows)


def _sources(node):
    names = sorted(key.to_user_string() for key in node.parent_keys)
    if len(names) > 8:
        names = sorted({re.sub(r"/.*", "/*", name) for name in names})
    return ", ".join(f"`{name}`" for name in names)


def _graph():
    with tempfile.TemporaryDirectory() as empty:
        repository = build_definitions(Path(empty)).get_repository_def()
    graph = repository.asset_graph
    nodes = sorted(graph.asset_nodes, key=lambda node: (node.group_name, node.key.path))
    yield "## Assets"
    yield from _table(
        ["Group", "Asset", "Holds", "Built from", "Checks"],
        (
            (
                node.group_name,
                f"`{node.key.to_user_string()}`",
                (node.description or "").split("\n\n")[0],
                _sources(node),
                ", ".join(sorted(key.name for key in node.check_keys)),
            )
            for node in nodes
        ),
    )
    yield "## Asset checks"
    specs = (graph.get_check_spec(key) for key in graph.asset_check_keys)
    checks = {(f"`{s.name}`", "yes" if s.blocking else "", s.description or "") for s in specs}
    yield from _table(["Check", "Blocks", "Passes when"], sorted(checks))
    yield "## Jobs, sensors and schedules"
    jobs = [job for job in repository.get_all_jobs() if not job.name.startswith("__")]
    kinds = {"job": jobs, "sensor": repository.sensor_defs, "schedule": repository.schedule_defs}
    rows = [(kind, f"`{one.name}`", one.description) for kind in kinds for one in kinds[kind]]
    yield from _table(["Kind", "Name", "Does"], sorted(rows))


def _rules():
    yield "## Quality rules"
    yield "[Data quality](quality.md) explains how rules are judged and changed."
    yield from _table(
        ["Rule", "From", "Category", "Default", "A failure means", "What to do"],
        (
            (f"`{name}`", rule.origin, rule.category, rule.level, rule.meaning, rule.remedy)
            for name, rule in RULES.items()
        ),
    )


def reference():
    opening = ["# Reference", "`make docs` generates this page from the code."]
    return "\n\n".join([*opening, *_commands(), *_settings(), *_graph(), *_rules()]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")

"""A Gen3 commons: a dictionary, a mapping, and dumps of Sheepdog's tables."""

import json
import shutil
from pathlib import Path
from typing import Any, NamedTuple

from n3c_assets.core.engine import Connection
from n3c_assets.core.project import Project
from n3c_assets.core.sql import literal
from n3c_assets.search.sources.dictionary import edge_table, node_table

_VERB = "belongs_to"
_PROJECTS = 4


class _Node(NamedTuple):
    label: str
    plural: str
    parent: str
    # The number of records: fixed, or for each subject.
    fixed: int
    per_subject: int
    # Each prop's type, and its value as SQL over the record's number `n` and a random `r`.
    props: dict[str, tuple[str, str]]


def _one_of(*choices: str) -> tuple[str, str]:
    return "string", f"{list(choices)}[(1 + r // 7 % {len(choices)})::INT]"


_FILE = {"file_size": ("integer", "r % 5000000000")}
_NODES = (
    _Node("program", "programs", "", 1, 0, {"name": ("string", "'demo'")}),
    _Node(
        "project",
        "projects",
        "program",
        _PROJECTS,
        0,
        {"code": ("string", "'p' || n"), "name": ("string", "'Project ' || n")},
    ),
    _Node("study", "studies", "project", 3 * _PROJECTS, 0, {"design": _one_of("cohort", "trial")}),
    _Node(
        "subject",
        "subjects",
        "study",
        0,
        1,
        {
            "project_id": ("string", f"'demo-p' || n % {_PROJECTS}"),
            "age": ("integer", "10 + r % 79"),
            "sex": _one_of("f", "m", "unknown"),
        },
    ),
    _Node(
        "demographic", "demographics", "subject", 0, 1, {"race": _one_of("asian", "black", "white")}
    ),
    _Node(
        "visit",
        "visits",
        "subject",
        0,
        4,
        {
            "day": ("integer", "r % 1000"),
            "bmi": ("number", "nullif(r % 200, 0) / 8 + 16"),
            "kind": _one_of("baseline", "follow-up", "emergency"),
        },
    ),
    _Node(
        "sample",
        "samples",
        "visit",
        0,
        3,
        {"volume": ("number", "r % 40 / 4"), "tissue": _one_of("blood", "saliva", "skin", "urine")},
    ),
    _Node(
        "read_file", "read_files", "sample", 0, 1, _FILE | {"data_format": _one_of("BAM", "FASTQ")}
    ),
    _Node(
        "note_file", "note_files", "subject", 0, 1, _FILE | {"data_format": _one_of("PDF", "TXT")}
    ),
)
_BY_LABEL = {node.label: node for node in _NODES}


def write_commons(project: Project, folder: Path, subjects: int, seed: int = 0) -> None:
    """Write schema.json, etlMapping.yaml and tables/, with ten records below each subject."""
    (folder / "tables").mkdir(parents=True, exist_ok=True)
    shutil.copyfile(Path(__file__).parent / "etlMapping.yaml", folder / "etlMapping.yaml")
    dictionary = {f"{node.label}.yaml": _schema(node) for node in _NODES}
    (folder / "schema.json").write_text(json.dumps(dictionary, indent=1), encoding="utf-8")
    with project.connect() as connection:
        for node in _NODES:
            _write_tables(connection, folder / "tables", node, subjects, seed)


def _is_one_to_one(node: _Node) -> bool:
    return node.label == "demographic"


def _schema(node: _Node) -> dict[str, Any]:
    links = [
        {
            "name": parent.plural,
            "backref": node.plural,
            "label": _VERB,
            "target_type": parent.label,
            "multiplicity": "one_to_one" if _is_one_to_one(node) else "many_to_one",
        }
        for parent in _NODES
        if parent.label == node.parent
    ]
    types = {"submitter_id": "string"} | {name: kind for name, (kind, _) in node.props.items()}
    return {
        "id": node.label,
        "category": "data_file" if node.label.endswith("_file") else "clinical",
        "links": links,
        "properties": {name: {"type": kind} for name, kind in types.items()},
    }


def _write_tables(
    connection: Connection, folder: Path, node: _Node, subjects: int, seed: int
) -> None:
    def identifier(label: str, number: str) -> str:
        return f"md5('{seed} {label} ' || ({number}))::UUID::VARCHAR"

    def write(table: str, columns: str) -> None:
        random = f"(md5_number('{seed} {node.label} value ' || n) >> 66)::BIGINT"
        rows = (
            f"SELECT n, {random} AS r FROM range({node.fixed + node.per_subject * subjects}) t(n)"
        )
        connection.execute(
            f"COPY (SELECT '2024-01-01 00:00:00+00', '{{}}', '{{}}', {columns} FROM ({rows})) "
            f"TO {literal(folder / f'{table}.csv')} (HEADER false, FORCE_QUOTE *)"
        )

    own = identifier(node.label, "n")
    values = "".join(f", {name}: {sql}" for name, (_, sql) in node.props.items())
    write(node_table(node.label), f"to_json({{submitter_id: '{node.label}_' || n{values}}}), {own}")
    if parent := _BY_LABEL.get(node.parent):
        # Taking turns above the subjects keeps each one's project_id true.
        in_turn = _is_one_to_one(node) or parent.fixed
        number = f"{'n' if in_turn else 'r // 11'} % {parent.fixed + parent.per_subject * subjects}"
        edges = edge_table(node.label, _VERB, parent.label)
        write(edges, f"'{{}}', {own}, {identifier(parent.label, number)}")

"""What a curator does, in a line each."""

import gzip
import json
from pathlib import Path
from tempfile import mkdtemp

from n3c_assets.biomarkers.collisions import Status
from n3c_assets.biomarkers.pipeline import assign_files
from n3c_assets.biomarkers.registry import open_registry
from n3c_assets.biomarkers.review import Decision, decide
from n3c_assets.core.query import run_query
from n3c_assets.synthetic.biomarkers import component, record, write_json


def marker(text="increased IL6 level", condition="DOID:1", source=1, **options):
    return record([component(text, "UPKB:P05231", **options)], condition, source)


def assigned(project, *paths):
    """The records of the files, as `--out` writes them."""
    out = Path(mkdtemp(dir=project.home))
    assign_files(project, paths, out)
    return [each for path in sorted(out.iterdir()) for each in json.loads(path.read_bytes())]


def submit(project, *records):
    return assigned(project, write_json(project.home / "sent.json", records))


def ids(records):
    return [(each["biomarker_id"], each["collision"]) for each in records]


def review(project, status, *held):
    names = [each if isinstance(each, str) else each["review"]["id"] for each in held]
    with open_registry(project) as store:
        return [d["decided_id"] for d in decide(store, names, Decision(Status(status), "ann"))]


def sql(project, query):
    with run_query(project, query) as result:
        return result.fetchall()


def published(project):
    return sorted(given for (given,) in sql(project, "SELECT biomarker_id FROM biomarkers.ids"))


def stored_record(project, biomarker_id):
    query = f"SELECT record FROM biomarkers.records WHERE biomarker_id = '{biomarker_id}'"
    return json.loads(sql(project, query)[0][0])


def text_of(path):
    data = path.read_bytes()
    return (gzip.decompress(data) if path.suffix == ".gz" else data).decode()


def json_lines(path):
    return [json.loads(line) for line in text_of(path).splitlines()]

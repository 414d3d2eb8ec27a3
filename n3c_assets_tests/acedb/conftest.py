import random
import re
from collections import Counter
from itertools import count

import pytest

from n3c_assets.acedb.applying import apply_patches, import_dumps
from n3c_assets.acedb.output import qa
from n3c_assets.acedb.output.export import export
from n3c_assets.acedb.store.database import open_database
from n3c_assets.core.project import Project
from n3c_assets.core.query import run_query
from n3c_assets.synthetic.acedb import write_models


def stamp(year, user="ann"):
    return f'-O "{year}-01-01_00:00:00_{user}"'


class Ace:
    """A project with a database. In the text that it takes, @2004 stands for a stamp."""

    def __init__(self, folder, models=None, threads=1, **settings):
        self.project = Project.create(folder, {"ace": settings, "compute": {"threads": threads}})
        self.models = models or write_models(folder / "models.wrm")
        self._numbers = count()

    def file(self, text):
        if not isinstance(text, str):
            return text
        path = self.project.home / f"{next(self._numbers)}.ace"
        path.write_text(re.sub(r"@(\d{4})\b", lambda year: stamp(year[1]), text), encoding="utf-8")
        return path

    def load(self, *texts):
        return import_dumps(self.project, [self.file(text) for text in texts], self.models)

    def patch(self, *texts, **options):
        return apply_patches(self.project, [self.file(text) for text in texts], **options)

    def sql(self, query):
        with run_query(self.project, query) as result:
            return result.fetchall()

    def export(self, time="", classes=()):
        return "".join(export(self.project, time, classes))

    def objects(self, time="", classes=()):
        """The exported lines of each object, without stamps and quotes."""
        text = re.sub(r' -O "[^"]*"', "", self.export(time, classes)).replace('"', "")
        paragraphs = (
            paragraph.split("\n") for paragraph in text.strip().split("\n\n") if paragraph
        )
        return {header.replace(" :", ""): lines for header, *lines in paragraphs}

    def facts(self, view="facts"):
        """Each fact with its stamp, and with what its entities are in place of their numbers."""
        rows = self.sql(f"SELECT entity, attribute, value, ref, stamp FROM ace.{view}")
        labels = entity_labels(rows)
        return Counter(
            (labels[entity], attribute, labels[ref] if ref else value, when)
            for entity, attribute, value, ref, when in rows
        )

    def assert_sound(self):
        with open_database(self.project) as database:
            assert [balance for balance in qa.balances(database) if not balance.holds] == []
            assert qa.broken_references(database) == 0

    @property
    def version(self):
        return self.project.lake.current("ace").version


def mutations(text, pieces, seed, rounds):
    chance = random.Random(seed)
    for _ in range(rounds):
        mutant = text
        for _ in range(chance.randint(1, 5)):
            at = chance.randrange(len(mutant))
            mutant = mutant[:at] + chance.choice(pieces) + mutant[at + chance.randint(0, 6) :]
        yield mutant


def entity_labels(rows):
    """An object is its id. A component is its parent, its attribute and its own values."""
    names = {e: (a, v) for e, a, v, *_ in rows if a.endswith("/id")}
    links = {ref: (e, a) for e, a, _, ref, *_ in rows if ref and ref not in names}
    values = {component: [] for component in links}
    for entity, attribute, value, *_ in rows:
        if entity in links and attribute.startswith(links[entity][1].replace("/", ".") + "/"):
            values[entity].append((attribute, value))

    def label(entity):
        if entity in names:
            return names[entity]
        parent, attribute = links[entity]
        return label(parent), attribute, tuple(sorted(values[entity]))

    return {entity: label(entity) for entity in (*names, *links)}


@pytest.fixture
def ace(tmp_path):
    made = Ace(tmp_path / "project")
    # While one connection is open, the others need not start DuckDB again.
    with made.project.connect():
        yield made


@pytest.fixture(scope="session")
def data(reference_data):
    return reference_data / "ace"

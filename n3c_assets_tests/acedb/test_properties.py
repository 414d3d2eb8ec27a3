"""Random dumps, made by walking the models."""

import random
from contextlib import ExitStack

import pytest

from n3c_assets.acedb.models import build_schema
from n3c_assets.acedb.reading.syntax import quote
from n3c_assets_tests.acedb.conftest import Ace, stamp

MODELS = """
?A Name UNIQUE Text
   Note Text #Why
   Pair Int UNIQUE Float Int UNIQUE DateType
   Run UNIQUE Int REPEAT
   Kind UNIQUE Big Size Int
               Small
   Shade Light
         Dark
   Link ?B XREF Back Float #Why
   Simple ?B XREF Plain
   Friend ?A XREF Friend
   Cites ?B #Why
?B Back ?A XREF Link #Why
   Plain UNIQUE ?A XREF Simple
   Proof #Why
   Homol Hit ?A ?B Float Int UNIQUE Int #Why
#Why Paper ?B
     Sure
     Said Text UNIQUE Int
"""
TEXTS = ["x", "X", "", " a  b ", 'q"\\', "a\n b", "//", "\t%;", "-O", "é😀", "\\n"]


def random_value(chance, slot):
    if slot.target:
        return quote(chance.choice(["one", "two", 'th"ree', "fo/ur", *map(str, range(12))]))
    choices = {"text": list(map(quote, TEXTS)), "date": ["2004", "2004-05-06_07:08:09"]}
    return chance.choice(choices.get(slot.kind, ["1", "2", "-3"]))


def random_tokens(chance, tags):
    tag = chance.choice([tag for word, tag in tags.items() if word == tag.word and not tag.below])
    count = len(tag.slots) if chance.random() < 0.85 else chance.randint(0, len(tag.slots))
    slots = tag.slots[:count] * (chance.randint(1, 3) if tag.attribute.repeats else 1)
    tokens = [tag.word, *(random_value(chance, slot) for slot in slots)]
    has_hash = tag.after and count == len(tag.slots) and chance.random() < 0.6
    return tokens + (random_tokens(chance, tag.after) if has_hash else [])


def random_dump(seed, *, deletes=False):
    chance, schema, lines = random.Random(seed), build_schema(MODELS), []
    for _ in range(120):
        model = schema.find_class(chance.choice("AB"))
        name = random_value(chance, schema.attributes["a/friend"].slots[0])
        lines.append(f"\n{model.name} : {name} {stamp(2000)}")
        for _ in range(chance.randint(0, 8)):
            tokens = random_tokens(chance, model.tags)
            years = sorted(chance.choices(range(2001, 2006), k=len(tokens)))
            words = [f"{token} {stamp(year)}" for token, year in zip(tokens, years, strict=True)]
            is_deletion = deletes and chance.random() < 0.3
            lines.append(" ".join(["-D"] * is_deletion + words))
    return "\n".join(lines) + "\n"


@pytest.fixture
def make(tmp_path):
    (tmp_path / "models.wrm").write_text(MODELS)
    with ExitStack() as connections:

        def made(name):
            ace = Ace(tmp_path / name, tmp_path / "models.wrm")
            connections.enter_context(ace.project.connect())
            return ace

        yield made


def sorted_lines(ace):
    return {name: sorted(lines) for name, lines in ace.objects().items()}


@pytest.mark.parametrize("seed", range(2))
def test_import_export_import_gives_the_same_facts(make, seed):
    first, second = make("first"), make("second")
    assert first.load(random_dump(seed)).files[0].quarantined == 0
    facts, text = first.facts(), first.export()
    second.load(text)
    assert second.facts() == facts
    first.load(text, "// again\n" + random_dump(seed))
    assert first.facts() == facts
    first.assert_sound()


@pytest.mark.parametrize("seed", range(2))
def test_random_patches_keep_the_past_and_a_state_that_exports(make, seed):
    first, second = make("first"), make("second")
    first.load(random_dump(seed))
    first.patch(random_dump(seed + 100, deletes=True))
    past = first.export("2020-01-01")
    first.patch("-R A one two\n-D B 3\n-R B 4 5\n-R A 6 new\n")
    assert first.export("2020-01-01") == past
    first.assert_sound()
    assert second.load(first.export()).counts.retracted == 0
    assert sorted_lines(second) == sorted_lines(first)

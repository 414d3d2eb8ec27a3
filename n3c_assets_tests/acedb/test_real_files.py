"""WormBase's models and dumps, against what its own importer makes of them."""

import csv
import json
from collections import Counter

import pytest

from n3c_assets.acedb.models import build_schema
from n3c_assets_tests.acedb.conftest import Ace, entity_labels

ANNOTATED = "models.wrm.annot"


def table(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


@pytest.fixture(scope="module")
def schema(data):
    return build_schema((data / "models" / ANNOTATED).read_text(errors="replace"))


@pytest.fixture(scope="module")
def imported(data, tmp_path_factory):
    made = {}

    def get(dump, models=ANNOTATED):
        if (dump, models) not in made:
            made[dump, models] = Ace(tmp_path_factory.mktemp(dump) / "p", data / "models" / models)
            made[dump, models].load(data / "dumps" / f"{dump}.ace")
        return made[dump, models]

    return get


def test_attributes_have_the_original_names_and_shapes(data, schema):
    positional = {slot.attribute for a in schema.attributes.values() for slot in a.slots}
    wrong = []
    for row in table(data / "expected" / "attributes.tsv"):
        ours = schema.attributes.get(row["ident"])
        if row["kind"] == "tag":
            is_component = row["component"] == "true"
            if not ours or " ".join(ours.tags) != row["tag_path"]:
                wrong.append(row["ident"])
            elif ours.is_component != is_component and not ours.repeats:
                wrong.append(row["ident"] + " component")
        elif row["kind"] == "positional" and row["ident"] not in positional:
            wrong.append(row["ident"])
    assert wrong == []


def test_imported_xrefs_have_the_original_owners(data, schema):
    wrong = []
    for row in table(data / "expected" / "xrefs.tsv"):
        attributes = schema.find_class(row["target_class"]).attributes
        if row["inbound_imported"] == "true":
            [ours] = [a for a in attributes if " ".join(a.tags) == row["inbound_tag_path"]]
            owners = (ours.owner.name, ours.owner.slots[0].attribute) if ours.owner else ()
            wrong += [ours.name] * (row["owning_attribute"] not in owners)
    # Their other end is in a hash or is not a tag's first value, so each end keeps its own lines.
    assert wrong == [
        "anatomy-term/sub-group",
        "antibody/interactor",
        "clone/grid-data",
        "construct/interactor",
        "laboratory/former-gene-classes",
        "protein/contains-peptide",
        "transgene/interactor",
    ]


def original_facts(path):
    facts = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    numbers = {}
    rows = []
    for fact in facts:
        entity, value, ref = numbers.setdefault(tuple(fact["e"]), len(numbers) + 1), fact["v"], None
        if isinstance(value, list):
            ref, value = numbers.setdefault(tuple(value), len(numbers) + 1), value[1]
        rows.append((entity, fact["a"], spelt(value, fact["a"]), ref, fact["ts"]))
    names = [
        (n, a, spelt(name), None, None) for (a, name), n in numbers.items() if a.endswith("/id")
    ]
    labels = entity_labels(rows + names)
    return {(labels[e], a, labels[ref] if ref else value, ts) for e, a, value, ref, ts in rows}


def spelt(value, attribute=""):
    """One spelling for what the two importers store differently."""
    if isinstance(value, bool):
        return "true"
    if not isinstance(value, str):
        return repr(float(value)).removesuffix(".0")
    value = (
        value.removeprefix(":").removeprefix(attribute.replace("/", ".") + "/")
        if attribute
        else value
    )
    # The original keeps the escapes in names, and reads \n as n.
    value = value.replace("\\", "").replace("\n", "n")
    return (
        value.replace("T", "_").removesuffix("Z").removesuffix("_00:00:00")
        if value[4:5] == "-" and value[:4].isdigit()
        else value
    )


def our_facts(ace):
    rows = ace.sql("""SELECT entity, attribute, value, ref, if(year(time) < 2020, stamp, NULL)
        FROM ace.history""")
    rows = [(e, a, value and spelt(value), ref, when) for e, a, value, ref, when in rows]
    labels = entity_labels(rows)
    return {(labels[e], a, labels[ref] if ref else value, ts) for e, a, value, ref, ts in rows}


def tag_of(fact):
    """The attribute of the object's own line that a fact comes from."""
    entity, attribute = fact[:2]
    while len(entity) == 3:
        entity, attribute = entity[:2]
    return attribute


# The original makes a second value of the comment after GFF_SO, and words of an unclosed quote.
METHODS_MISREAD = {"method/gff-so": 633, "method/embl-dump-info": 1}
# It passes over partial tag paths and bare choices, and stores Method only as locatable/method.
METHODS_PASSED_OVER = {
    "method/gff-so": 422,
    "method/blixem": 87,
    "method/overlap-mode": 77,
    "method/strand-sensitive": 62,
    "method/show-up-strand": 40,
    "method/align-mapping": 32,
    "method/display": 6,
    "method/embl-feature": 6,
}


@pytest.mark.parametrize(
    ("dump", "missing", "extra", "quarantined"),
    [
        ("gene_2014", {}, {"gene/concise-description": 2 * 58 + 306}, 0),
        ("rnai_2010", {}, {"rnai/method": 4}, 29),
        ("genetic_code", {}, {}, 0),
        ("methods", METHODS_MISREAD, METHODS_PASSED_OVER, 375),
    ],
)
def test_every_original_fact_is_present(data, imported, dump, missing, extra, quarantined):
    ace = imported(dump)
    theirs, ours = original_facts(data / "expected" / f"{dump}.facts.jsonl"), our_facts(ace)
    assert Counter(map(tag_of, theirs - ours)) == missing
    assert Counter(tag_of(fact) for fact in ours - theirs if not fact[1].endswith("/id")) == extra
    assert ace.sql("SELECT count(*) FROM quarantine.rows") == [(quarantined,)]


def test_every_object_of_a_plain_dump_is_imported(data, imported):
    ace = imported("regress_2005", "regress.models.wrm")
    counts = table(data / "expected" / "regress_2005.class_counts.tsv")
    found = ace.sql("SELECT lower(class), count(*) FROM ace.objects WHERE has_paragraph GROUP BY 1")
    assert dict(found) == {row["class"].lower(): int(row["objects"]) for row in counts}
    assert ace.sql("SELECT count(*) FROM quarantine.rows") == [(0,)]
    assert ace.export().count(" -C ") == 6


@pytest.mark.parametrize(
    ("dump", "models"),
    [
        *((dump, ANNOTATED) for dump in ("gene_2014", "rnai_2010", "genetic_code", "methods")),
        ("gene_2014", "models.wrm"),
        ("regress_2005", "regress.models.wrm"),
    ],
)
def test_an_export_imports_to_the_same_facts(imported, tmp_path, dump, models):
    first = imported(dump, models)
    second = Ace(tmp_path / "again", first.models)
    (tmp_path / "export.ace").write_text(first.export(), encoding="utf-8")
    [file] = second.load(tmp_path / "export.ace").files
    assert file.quarantined == 0
    assert second.facts() == first.facts()
    first.assert_sound()


def test_every_class_view_of_the_real_models_binds(imported):
    ace = imported("gene_2014")
    assert len(ace.sql("SHOW ALL TABLES")) > 90
    assert ace.sql("SELECT cgc_name FROM ace.gene WHERE id = 'WBGene00000001'") == [("aap-1",)]

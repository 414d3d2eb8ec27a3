import gzip

import pytest

from n3c_assets.acedb.models import build_schema
from n3c_assets.acedb.reading import sources
from n3c_assets.acedb.reading.batches import NeedsOrder
from n3c_assets.acedb.reading.log import FactLog
from n3c_assets.core.errors import InputError
from n3c_assets.synthetic.acedb import write_dump, write_models
from n3c_assets_tests.acedb.conftest import Ace, mutations

SYNTAX = r"""// a comment
gene unc-22.a /as curators write it
public_name : x // note
! Version 9
Name Other_name "a\"b\\c\/\/d\n\
    e"
Live
Identity Version +03 -C "why" @2005
Other_name "tab	bed"

Gene : "UNC-22.A"
Concise_description "cut // short"
// ends the paragraph
Experiment : "a\/b" @2001
Target unc-22.a 1e+05
Date 98-4

LongText : t @2002

first // kept\/

  last
***LongTextEnd***
DNA : d
  acgt acgt
ttaa

>fasta some words
gg

Peptide p
MK*
"""


def test_the_syntax(ace):
    report = ace.load(SYNTAX)
    assert report.files[0].quarantined == 0
    assert "line 12: // starts a comment" in report.warnings()[0]
    columns = "id, public_name, other_name, status, version, concise_description, tested_by"
    assert ace.sql(f"SELECT {columns} FROM ace.gene") == [
        ("unc-22.a", "x", ['a"b\\c//d\ne', "tab bed"], "live", 3, ["cut "], ["a/b"])
    ]
    assert ace.sql("SELECT target[1].effect, date::VARCHAR FROM ace.experiment") == [
        (1e5, "1998-04-01 00:00:00")
    ]
    assert ace.sql("SELECT text FROM ace.longtext") == [("\nfirst // kept\\/\n\n  last",)]
    sequences = "SELECT sequence FROM ace.dna UNION ALL SELECT sequence FROM ace.peptide ORDER BY 1"
    assert ace.sql(sequences) == [("MK*",), ("acgtacgtttaa",), ("gg",)]
    assert "Identity Version 3 -C why" in ace.objects()["Gene unc-22.a"]
    again = Ace(ace.project.home / "again")
    again.load(ace.export())
    assert again.facts() == ace.facts()
    ace.assert_sound()


@pytest.mark.parametrize("copies", [1, 30])
def test_bad_lines_are_quarantined_and_the_rest_goes_on(ace, copies):
    bad = {
        "Colour RED": "not a tag of Gene",
        "Version many": "not an Int",
        "Version 1.5": "not an Int",
        "Version 1 2": "past the end of the model",
        'Public_name "open': "quote is not closed",
        'Public_name "x" -O "2004-13-01_00:00:00_ann"': "not a stamp",
        'Other_name "x" Hearsay': "not a tag of the hash",
        "History 1 2004-02-30": "not a date",
        'Public_name "nul\0"': "NUL",
        'Strain ""': "name is empty",
    }
    good = 'Public_name "x" @2001\nVersion 15\nStrain "s"\nHistory 1 2004-02-20\n'
    genes = "".join(f"Gene g{n}\n" + "\n".join(bad) + f"\n{good}\n" for n in range(copies))
    ace.load(f"@/etc/passwd\nWorm w\nName x\n\n{genes}Gene a\nGene : b\nVersion 2\n")
    rows = ace.sql("SELECT line, raw, reason, file FROM quarantine.rows ORDER BY line")
    assert len(rows) == 5 + copies * len(bad)
    assert [row[0] for row in rows[:4]] == [1, 2, 3, 6]
    assert "@file is refused" in rows[0][2]
    assert all(bad[raw] in reason and file == "0.ace" for _, raw, reason, file in rows[3:-2])
    assert "needs a blank line" in rows[-1][2]
    versions = ace.sql("SELECT version, count(*) FROM ace.gene GROUP BY 1 ORDER BY 1")
    assert versions == [(15, copies), (None, 1)]
    ace.assert_sound()


def test_packing_line_ends_and_chunks_make_no_difference(ace, tmp_path, monkeypatch):
    write_dump(tmp_path / "plain", 1)
    ace.load(tmp_path / "plain")
    (tmp_path / "packed").mkdir()
    for path in (tmp_path / "plain").iterdir():
        text = "\ufeff" + path.read_text().replace("\n", "\r\n")
        (tmp_path / "packed" / f"{path.name}.gz").write_bytes(gzip.compress(text.encode()))
    assert all(file.is_repeat for file in ace.load(tmp_path / "packed").files)
    monkeypatch.setattr(sources, "CHUNK_CHARACTERS", 1500)
    other = Ace(tmp_path / "other", threads=2)
    other.load(tmp_path / "packed")
    assert other.facts() == ace.facts()
    other.assert_sound()


def test_encodings(ace, tmp_path):
    paths = [tmp_path / encoding for encoding in ("utf-8", "utf-16", "windows-1252")]
    for path in paths:
        path.write_text(f'Person {path.name}\nFull_name "Müller é"\n', encoding=path.name)
    ace.load(*paths)
    assert ace.sql("SELECT full_name FROM ace.person") == [("Müller é",)] * 3


def test_unusable_files_change_nothing(ace, tmp_path, monkeypatch):
    (tmp_path / "cut.ace.gz").write_bytes(gzip.compress(b"Gene g\n\n" * 1000)[:-20])
    with pytest.raises(InputError, match="cut short"):
        ace.load("Gene g\n", tmp_path / "cut.ace.gz")
    with pytest.raises(InputError, match="No line fits"):
        ace.load("name,value\na,1\n")
    monkeypatch.setattr(sources, "CHUNK_CHARACTERS", 100)
    monkeypatch.setattr(sources, "LARGEST_PARAGRAPH", 1000)
    with pytest.raises(InputError, match="has a paragraph of over"):
        ace.load("Gene g\n" * 1000)
    assert ace.project.lake.current("ace") is None
    assert not list(ace.project.lake.store.entries("data/ace_work/"))


def test_options_make_a_class_case_sensitive(ace):
    ace.models.with_name("options.wrm").write_text("_VStrain -V -CaseSensitive\n")
    ace.load("Strain s\n\nStrain S\n\nGene g\n\nGene G\n")
    assert list(ace.objects()) == ["Gene g", "Strain S", "Strain s"]


def test_models_may_grow_but_not_reshape_stored_data(ace):
    dump = "Gene g\nVersion 1\nColour red\n"
    ace.load(ace.file(dump).rename(ace.project.home / "x.ace"))
    text = ace.models.read_text()
    ace.models.write_text(text.replace("      Concise_d", "      Colour Text\n      Concise_d"))
    ace.load(ace.project.home / "x.ace")
    assert ace.sql("SELECT version, colour FROM ace.gene") == [(1, ["red"])]
    assert ace.sql("FROM quarantine.rows") == []
    ace.models.write_text(text)
    with pytest.raises(InputError, match="gene/colour"):
        ace.load("Gene h\n")


def test_any_text_is_accounted_for_line_by_line(tmp_path):
    schema = build_schema(write_models(tmp_path / "m").read_text())
    pieces = [
        '"',
        "\\",
        "\n",
        "\n\n",
        " -O ",
        " -C ",
        "//",
        ":",
        "\t",
        "\0",
        "\udc80",
        " ",
        "1",
        "",
    ]
    sample = SYNTAX.replace("@", '-O "2001-01-01_00:00:00_a" //')
    sample += "\nGene g\n" + 'History 1 -O "original" 2004 -O "original" "P" -O "original"\n' * 12
    for text in mutations(sample, pieces, 1, 500):
        try:
            tally = FactLog().read(schema, text, 1, "2020-01-01_00:00:00_x")
        except NeedsOrder:
            continue
        lines = text.count("\n") + (not text.endswith("\n"))
        assert tally.blank + tally.stored + tally.ignored + tally.quarantined == lines


def test_any_models_give_a_schema_or_a_clear_error(tmp_path):
    pieces = [" UNIQUE ", " XREF ", " INXREF Gene ", " ENUM ", " REPEAT ", " #Evidence ", " ?Gene "]
    pieces += ["\n", "\t", " ", "^x ", "#", "?", " Int ", "\n?Gene ", ""]
    refused = 0
    for text in mutations(write_models(tmp_path / "m").read_text(), pieces, 2, 150):
        try:
            build_schema(text)
        except InputError as error:
            refused += "of the models" in str(error)
    assert 10 < refused < 150
    with pytest.raises(InputError, match="more than 10,000 words"):
        build_schema("?A UNIQUE T Int\n" + "          T Int\n" * 5000)


def test_models_may_mark_coordinates_attach_queries_and_comment_with_one_slash(tmp_path):
    models = tmp_path / "models.wrm"
    models.write_text(
        "/ made by hand\n"
        "?Probe Span Int COORD UNIQUE Int COORD Text / start, end, note\n"
        '       Plate ?Plate XREF Probe @"Row ; Column"\n'
        "?Plate Probe ?Probe XREF Plate @Span\n"
    )
    ace = Ace(tmp_path / "project", models)
    ace.load('Probe p\nSpan 5 9 "weak"\nPlate a\n')
    assert ace.objects()["Probe p"] == ["Span 5 9 weak", "Plate a"]


def test_types_are_known_in_any_letter_case():
    [attribute] = build_schema("?Paper Seen Datetype FLOAT ?text\n").find_class("Paper").attributes
    assert [slot.kind for slot in attribute.slots] == ["date", "float", "text"]

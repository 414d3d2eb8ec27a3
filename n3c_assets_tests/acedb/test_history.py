"""Stamps, XREFs, temp IDs and coordinates in dumps."""

import pytest

from n3c_assets.acedb.applying import excise
from n3c_assets.core.errors import InputError
from n3c_assets_tests.acedb.conftest import Ace


def test_the_latest_stamp_wins_and_the_past_stays_readable(ace):
    ace.load(
        "Gene g @2001\nVersion 3 @2010\nVersion 1 @2001\n"
        "Other_name a @2003 Paper_evidence p @2008\n"
    )
    ace.load("Gene g @2001\nVersion 2 @2005\nLive @2001\nDead @2009\n")
    assert ace.objects("2000-12-31") == {}
    assert ace.objects("2005-01-01") == {
        "Gene g": ["Identity Name Other_name a", "Identity Version 2", "Identity Status Live"]
    }
    assert ace.objects()["Gene g"][1:] == ["Identity Version 3", "Identity Status Dead"]
    assert ace.sql("""SELECT value, year(time), year(retracted_time) FROM ace.history
        WHERE attribute = 'gene/version' ORDER BY tx""") == [
        ("1", 2001, 2005),
        ("2", 2005, 2010),
        ("3", 2010, None),
    ]
    years = [2001, 2003, 2005, 2008, 2009, 2010]
    rows = ace.sql("SELECT year(time), curator FROM ace.transactions ORDER BY tx")
    assert rows == [(year, "ann") for year in years]
    with pytest.raises(InputError, match="not a time"):
        ace.export("01/02/2005")
    ace.assert_sound()


def test_without_stamps_the_last_line_wins(ace):
    ace.load(
        "Gene g\nVersion 1\nVersion 2\nVersion 1\n\nVariation v\nDeletion 5\nSubstitution a c\n"
    )
    assert ace.objects() == {
        "Gene g": ["Identity Version 1"],
        "Variation v": ["Change Substitution a c"],
    }


def test_values_that_join_alike_are_different_components(ace):
    ace.load('Gene g\nDatabase "A" "b c" "d"\nDatabase "A" "b" "c d"\nDatabase A b\n')
    assert ace.sql("SELECT len(database) FROM ace.gene") == [(2,)]


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize("order", [1, -1])
def test_both_ends_of_an_xref_reach_one_component(ace, order, together):
    ends = [
        "Gene g @2001\nAllele v @2003 Paper_evidence p @2003\n"
        "Tested_by e @2001 Paper_evidence q @2001\n",
        "Variation v @2002\nGene g Frameshift @2002\n\nExperiment e @2002\nTarget g 0.5 @2002\n",
    ][::order]
    for texts in [ends] if together else [ends[:1], ends[1:]]:
        ace.load(*texts)
    assert ace.sql("""SELECT attribute, year(time) FROM ace.facts
        WHERE attribute IN ('variation/gene', 'experiment/target') ORDER BY 1""") == [
        ("experiment/target", 2001),
        ("variation/gene", 2002),
    ]
    assert ace.objects() == {
        "Experiment e": ["Target g 0.5"],
        "Gene g": ["Links Allele v Paper_evidence p", "Links Tested_by e Paper_evidence q"],
        "Variation v": ["Gene g Frameshift"],
    }
    ace.assert_sound()


def test_temp_ids_are_given_where_needed_and_excised(tmp_path):
    ace = Ace(tmp_path / "p", excise_after_import=False)
    dump = """Gene g @2001
Other_name one_stamp Paper_evidence p @2001
Other_name two @2001 Paper_evidence p @2002
Allele v @2001

Feature_data f @2001
Feature m @2001 1 @2002 9 @2003 0.5 note @2003 EMBL_qualifier x @2004
"""
    counts = ace.load(dump).counts
    assert (counts.components, counts.temp_ids) == (4, 2)
    assert not [row for row in ace.sql("SHOW ALL TABLES") if "temp" in str(row[2:4])]
    stamps = (
        "SELECT DISTINCT year(time) FROM ace.facts WHERE object = 'f' AND attribute NOT LIKE '%/id'"
    )
    assert ace.sql(stamps) == [(2003,)]
    before = ace.facts()
    [file] = ace.project.lake.current("ace").tables["_temp_components"].files
    assert (excise(ace.project), excise(ace.project)) == (2, 0)
    assert not ace.project.lake.path(file).exists()
    assert ace.load(f"// the same facts in another file\n{dump}").counts.added == 0
    assert ace.facts() == before
    ace.patch("Gene g\nOther_name two Curator_confirmed c\n")
    assert ace.sql("SELECT other_name FROM ace.gene") == [(["one_stamp", "two"],)]


def test_an_old_dump_undoes_no_later_edit(ace):
    dump = (
        "Gene g @2001\nVersion 1 @2001\nOther_name a @2001\n"
        "\nGene h @2001\nStrain s @2001\n\nGene i @2001\n"
    )
    ace.load(dump)
    ace.patch("Gene g\nVersion 2\n-D Other_name\n\n-D Gene h\n-R Gene i j\n")
    before, version = ace.objects(), ace.version
    ace.load(dump)
    assert ace.version == version
    ace.load(f"// copy\n{dump}")
    assert ace.objects() == before
    ace.assert_sound()


def test_coordinates(ace):
    ace.load("""Sequence CHROMOSOME_I
Gene_child g 200 101
Gene_child bare
Feature_data forward 1001 2000
Homol_data backward 2000 1001
Subsequence part 50 11

Feature_data forward
Feature repeat 1 10 2.5 "a note"

Homol_data backward
Pep_homol p blastx 9 1 30 11 20
""")
    columns = "kind, name, min, max, strand, method, score, target_min"
    assert ace.sql(
        f"SELECT {columns} FROM ace.locatables WHERE parent = 'CHROMOSOME_I' ORDER BY 1, 2"
    ) == [
        ("assembly", "part", 10, 50, "negative", None, None, None),
        ("feature", None, 1000, 1010, "positive", "repeat", 2.5, None),
        ("homology", "p", 1970, 2000, "negative", "blastx", 9, 10),
        ("placement", "backward", 1000, 2000, "negative", None, None, None),
        ("placement", "bare", None, None, None, None, None, None),
        ("placement", "forward", 1000, 2000, "positive", None, None, None),
        ("placement", "g", 100, 200, "negative", None, None, None),
    ]
    assert dict(ace.sql("SELECT attribute, value FROM ace.facts WHERE object = 'g'")) == {
        "gene/id": "g",
        "locatable/parent": "CHROMOSOME_I",
        "locatable/min": "100",
        "locatable/max": "200",
        "locatable/strand": "negative",
        "locatable/murmur-bin": "1901248395612745",
    }
    assert ace.sql("SELECT DISTINCT murmur_bin FROM ace.locatables WHERE min NOT NULL") == [
        (1901248395612745,)
    ]


def test_a_later_dump_moves_a_gene_to_another_sequence(ace):
    ace.load("Sequence a @2001\nGene_child g 1 9 @2001\n")
    ace.load("Sequence b @2002\nGene_child g 1 9 @2002\n")
    assert ace.sql("SELECT parent FROM ace.locatables") == [("b",)]
    assert ace.objects("2001-06-01")["Gene g"] == ["SMap S_parent Sequence a"]


def test_an_ordered_list_keeps_the_order_of_its_owner(ace):
    ace.load("Person c\nPaper p\n\nPaper p\nAuthor b\nAuthor a\nAuthor b\nAuthor c\n")
    assert ace.sql("""SELECT v.value, i.value FROM ace.facts v JOIN ace.facts i USING (entity)
        WHERE v.attribute = 'paper.author/person' AND i.attribute = 'ordered/index'
        ORDER BY 2""") == [("b", "0"), ("a", "1"), ("c", "2")]


def test_each_end_of_an_xref_keeps_its_own_order(ace):
    ace.load("Gene a\nStrain s\n\nGene b\nStrain s\n\nStrain s\nGene b\nGene a\n")
    assert ace.objects(classes=("strain",)) == {"Strain s": ["Gene b", "Gene a"]}
    assert ace.sql("SELECT gene FROM ace.strain") == [(["b", "a"],)]

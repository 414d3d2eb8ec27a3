import re
import shutil

import pytest

from n3c_assets.core.errors import DidNotPassError
from n3c_assets_tests.acedb.conftest import Ace, mutations

DUMP = """Gene g @2001
Public_name one @2001
Other_name a Paper_evidence p @2001
Other_name a Paper_evidence q @2001
Other_name b Paper_evidence p @2001
Allele v Paper_evidence p @2001
Strain s @2001

Gene h @2001
Public_name two @2001
Version 2 @2001
Tested_by e Paper_evidence q @2001

Experiment e @2001
Target h 1 @2001

Sequence c @2001
Gene_child g 1 9 @2001
"""


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    loaded = Ace(tmp_path_factory.mktemp("patches") / "project")
    loaded.load(DUMP)
    return loaded.project.lake.store.root


@pytest.fixture
def ace(ace, lake):
    shutil.copytree(lake, ace.project.lake.store.root, dirs_exist_ok=True)
    return ace


def test_lines_apply_in_file_order(ace):
    before = ace.objects()
    ace.patch("""Gene g
Other_name new
-D Other_name new
-D Identity Name Other_name a Paper_evidence p
-D Other_name b Paper_evidence p
Other_name c
Public_name first
Public_name second @1999
-D Allele v
-D Links Strain
-D Other_name never_there
Sequence d

Gene h
-D Identity
Version 7

Experiment e
Target h -R 2
""")
    after = ace.objects()
    assert after["Gene g"] == [
        "Identity Name Public_name second",
        "Identity Name Other_name a Paper_evidence q",
        "Identity Name Other_name c",
        "SMap S_parent Sequence d",
    ]
    assert after["Gene h"] == ["Identity Version 7", "Links Tested_by e Paper_evidence q"]
    assert after["Experiment e"] == ["Target h 2"]
    assert after["Sequence c"] == after["Variation v"] == []
    assert ace.objects("2020-01-01") == before
    assert ace.project.lake.current("ace_genes").tables["gene"].rows == 2
    ace.assert_sound()


def test_rename_alias_fuse_and_delete(ace):
    before, entity = ace.objects(), ace.sql("SELECT entity FROM ace.gene WHERE id = 'g'")
    ace.patch("-R Gene g renamed\n-A Gene : renamed final\n-D Paper p\n\nGene RENAMED\nLive\n")
    assert ace.sql("SELECT entity FROM ace.gene WHERE id = 'final' AND status = 'live'") == entity
    ace.patch("-R Gene h renamed\n")
    assert ace.sql("SELECT id, public_name, version, tested_by, allele FROM ace.gene") == [
        ("final", "one", 2, ["e"], ["v"])
    ]
    assert "Links Tested_by e Paper_evidence q" in ace.objects()["Gene final"]
    assert "Paper_evidence p" not in str(ace.objects())
    ace.load("Strain t\nGene renamed\n")
    assert ace.sql("SELECT strain FROM ace.gene") == [(["s", "t"],)]
    again = Ace(ace.project.home / "again")
    again.load(ace.export())
    assert again.objects() == ace.objects()
    ace.patch("-D Gene final\n")
    assert "Gene" not in str(ace.objects())
    assert ace.project.lake.current("ace_genes").tables["gene"].rows == 0
    assert ace.objects("2020-01-01") == before
    ace.assert_sound()


def test_a_patch_is_all_or_nothing(ace):
    reasons = {
        "-D Gene nobody\n-R Gene nobody x": "(?s)line 1: There is no Gene.*line 2: There is no",
        "Gene g\nVersion x\nOther_name -R z": "(?s)not an Int.*any of 2 values",
        "Paper __ALLOCATE__x\n\nGene g\nAllele __ASSIGN__": "(?s)no counter.*needs a label",
    }
    files = {entry.key for entry in ace.project.lake.store.entries("data/")}
    for bad, reason in reasons.items():
        with pytest.raises(DidNotPassError, match=reason):
            ace.patch("Gene g\nVersion 5\n", bad)
    assert ace.version == 1
    assert {entry.key for entry in ace.project.lake.store.entries("data/")} == files


def test_a_dry_run_shows_the_difference(ace):
    report = ace.patch("Gene g\nPublic_name uno\n-D Strain s\n\n-R Gene h i\n", is_dry_run=True)
    assert "\n".join(report.difference).replace('"', "").split("\n") == [
        "Gene : g",
        "- Identity Name Public_name one",
        "- Links Strain s",
        "+ Identity Name Public_name uno",
        "Gene : i",
        "- (name) h",
        "+ (name) i",
        "Strain : s",
        "- Gene g",
    ]
    assert ace.version == 1


def test_allocations_are_minted_once_and_never_reused(tmp_path):
    ace = Ace(tmp_path / "p", excise_after_import=False)
    ace.load("Gene WBGene00000041\n")
    patch = (
        "Strain s\nGene __ASSIGN__x\n\nGene __ALLOCATE__x\n"
        "Allele __ALLOCATE__v\n\nGene __ALLOCATE__\n"
    )
    report = ace.patch(patch)
    assert [name for _, _, name in report.minted] == [
        "WBGene00000042",
        "WBVar00000001",
        "WBGene00000043",
    ]
    assert ace.objects()["Gene WBGene00000042"] == ["Links Allele WBVar00000001", "Links Strain s"]
    assert ace.project.lake.current("ace").tables["_temp_allocations"].rows == 3
    assert ace.patch(patch).files[0].is_repeat
    ace.patch("-D Gene WBGene00000043\n")
    assert ace.load("Gene __ALLOCATE__x\nVersion 1\n").minted == (("x", "Gene", "WBGene00000044"),)
    assert "__A" not in ace.export()


def test_a_dump_may_hold_edits(ace):
    report = ace.load(
        "Gene g\n-D Other_name\nVersion x\nVersion 4\n\n-D Gene nobody\n", "Gene g\nVersion 5\n"
    )
    assert report.files[0].quarantined == 2
    assert ace.sql("SELECT other_name, version FROM ace.gene WHERE id = 'g'") == [([], 5)]
    ace.assert_sound()


def test_patches_in_one_call_each_have_their_labels_and_their_moment(ace):
    files = ace.project.lake.current("ace").tables["_facts"].files
    report = ace.patch(
        "Gene __ALLOCATE__x\nVersion 1\n",
        "Gene WBGene00000001\nVersion 2\n\nGene WBGene00000050\n",
        "Gene __ALLOCATE__x\nVersion 3\n",
    )
    assert [name for _, _, name in report.minted] == ["WBGene00000001", "WBGene00000051"]
    assert ace.sql("""SELECT value, retracted_time > time FROM ace.history
        WHERE object = 'WBGene00000001' AND attribute = 'gene/version' ORDER BY tx""") == [
        ("1", True),
        ("2", None),
    ]
    assert ace.project.lake.current("ace").tables["_facts"].files[:-1] == files


def test_any_edits_are_applied_or_quarantined(ace):
    sample = f"{re.sub(' @2001', '', DUMP)}\n-R Gene h i\n-A Gene g j\n-D Paper q\n"
    pieces = ["\n-D ", " -R ", " -C ", '"', "\n", "\n\n", " ", " __ASSIGN__a", " g", " 1", ""]
    report = ace.load(*mutations(sample, pieces, 3, 40))
    assert sum(file.quarantined for file in report.files) > 20
    ace.assert_sound()


def test_an_xref_in_a_hash_or_a_later_value_fills_its_other_end(tmp_path):
    (tmp_path / "models.wrm").write_text(
        "?Test Partner Text ?Probe XREF Used_in #Detail\n"
        "?Probe Used_in ?Test\n"
        "?Note About Text #Detail\n"
        "#Detail Marker ?Probe XREF Used_in\n"
    )
    ace = Ace(tmp_path / "p", tmp_path / "models.wrm")

    def uses():
        return dict(ace.sql("SELECT id, used_in FROM ace.probe WHERE used_in <> []"))

    ace.load("Test t\nPartner a p Marker q\nPartner b q\n\nNote n\nAbout x Marker r\n")
    assert uses() == {"p": ["t"], "q": ["t"]}
    ace.patch("Test t\n-D Partner a\nPartner b q Marker r\n\nNote n\nAbout y Marker s\n")
    assert uses() == {"q": ["t"], "r": ["t"]}
    ace.patch("Test u\n\n-R Test t u\n-R Probe r p\n\nTest u\nPartner b -R s\n")
    assert uses() == {"s": ["u"], "p": ["u"]}
    ace.assert_sound()

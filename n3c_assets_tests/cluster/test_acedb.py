"""An ACeDB import, patch and export on Dask and S3, against a run on one machine."""

from n3c_assets.core.project import Project
from n3c_assets.synthetic.acedb import write_dump
from n3c_assets_tests.acedb.conftest import Ace


def test_an_acedb_database_is_the_same_on_a_cluster(s3, cluster, sent_calls, tmp_path):
    write_dump(tmp_path / "dump", 1)
    local, spread = Ace(tmp_path / "local"), Ace(tmp_path / "files")
    elsewhere = {"lake": s3.new_lake(), "cluster": cluster.settings}
    spread.project = Project.create(tmp_path / "spread", elsewhere)
    sent_calls.clear()
    for ace in (local, spread):
        ace.load(tmp_path / "dump")
        ace.patch("Gene WBGene00000001\nPublic_name x\n")

    assert spread.objects() == local.objects()
    assert "Identity Name Public_name x" in local.objects()["Gene WBGene00000001"]
    assert {"log_chunk", "merge", "render"} <= set(dict(sent_calls))

"""Saved Entrez files on Dask and S3, against a run on one machine."""

from n3c_assets.core.project import Project
from n3c_assets.entrez.rank.stage import rank_now
from n3c_assets.entrez.stages import check_restoring, clean_query
from n3c_assets.synthetic.entrez import write_saved_files


def test_the_ranking_is_the_same(s3, cluster, tmp_path):
    write_saved_files(tmp_path / "saved", tmp_path / "saved")
    entrez = {"entrez": {"queries": {"q": {"files": [str(tmp_path / "saved/*")]}}}}
    local = Project.create(tmp_path / "local", entrez)
    spread = Project.create(
        tmp_path / "spread", entrez | {"lake": s3.new_lake(), "cluster": cluster.settings}
    )
    expected, found = (rank_now(project, project.home / "out")[0] for project in (local, spread))
    assert (len(found), found) == (15, expected)
    assert len(clean_query(spread, "q").plans) == 4
    assert not list(check_restoring(spread, "q"))

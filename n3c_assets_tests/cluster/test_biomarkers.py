from n3c_assets.biomarkers import validation
from n3c_assets.core.project import Project
from n3c_assets.synthetic.biomarkers import demo_records
from n3c_assets_tests.biomarkers.curating import published, sql, submit


def test_biomarkers_get_the_same_ids_on_a_cluster(s3, cluster, project, tmp_path, monkeypatch):
    expected = submit(project, *demo_records())
    monkeypatch.setattr(validation, "BATCH_RECORDS", 12)
    settings = {"lake": s3.new_lake(), "cluster": cluster.settings}
    spread = Project.create(tmp_path / "spread", settings)

    assert submit(spread, *demo_records()) == expected
    assert published(spread) == published(project)
    assert sql(spread, "SELECT line FROM quarantine.rows") == [(32,)]

"""The other domains with heavy stages, on Dask and S3, against a run on one machine."""

from importlib import import_module

import pytest

from n3c_assets.core.project import Project
from n3c_assets_tests.cluster.comparing import contents, is_only_names_and_settings

# By domain: its datasets, and a task that must have gone to a worker.
DOMAINS = {
    "entrez": ("entrez", "flatten_job"),
    "search": ("search", "build_share"),
    "acedb": ("ace", "log_chunk"),
    "biomarkers": ("biomarker_tables", "check_batch"),
}
# The columns that say when an ACeDB patch was applied.
CLOCK = ("tx", "stamp", "time", "until", "applied_ms")


@pytest.mark.parametrize("domain", DOMAINS)
def test_a_domain_gives_the_same_rows_on_a_cluster(domain, s3, cluster, sent_calls, tmp_path):
    demo, (prefix, task) = import_module(f"n3c_assets.orchestration.{domain}.demo"), DOMAINS[domain]
    local = Project.create(tmp_path / "local", demo.SETTINGS)
    elsewhere = {"lake": s3.new_lake(), "cluster": cluster.settings}
    spread = Project.create(tmp_path / "spread", demo.SETTINGS | elsewhere)
    sent_calls.clear()
    for project in (local, spread):
        demo.run(project)

    expected = contents(local, [prefix], CLOCK)
    assert any(expected.values())
    assert contents(spread, [prefix], CLOCK) == expected
    assert task in dict(sent_calls)
    assert [name for name, call in sent_calls if not is_only_names_and_settings(call, spread)] == []

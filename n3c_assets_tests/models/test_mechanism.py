"""What holds for every model: a new one is only an adapter, and odd values break nothing."""

import random
import re
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.definitions.data_version import CachingStaleStatusResolver, StaleStatus
from dagster._core.loader import LoadingContextForTest

from n3c_assets.clinical.sources import act
from n3c_assets.orchestration.clinical.intake import omop, parsed, raw_zips, vocab
from n3c_assets.orchestration.resources import with_project
from n3c_assets.orchestration.running import run_job
from n3c_assets_tests.models import test_act, test_pcornet, test_trinetx
from n3c_assets_tests.models.cases import RELATIONS, Converted, athena, new_project, table

ODD = ["", "", " ", "'", "sent.x", "@", ":", "{rows}", "-1", "1e30", "9999-12-31", "24:00", "é"]


def test_the_manuals_sixth_model_converts(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "source-models.md").read_text()
    module = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], module)
    monkeypatch.setattr(act, "MODEL", module["MODEL"])
    files = {
        "patients": "id|born|sex\n1|1980-05|female",
        "problems": "id|patient|icd|noted\n1|1|E119|2021-03-01",
    }
    converted = Converted(new_project(tmp_path), "act", files)

    assert converted("person", "gender_concept_id") == [8532]
    assert converted("condition_era", "condition_concept_id") == [201826]


@pytest.mark.parametrize("cases", [test_pcornet, test_act, test_trinetx])
def test_rows_balance_whatever_the_cells_hold(tmp_path, cases):
    chance, files = random.Random(1), {}
    for name, text in cases.FILES.items():
        header, *lines = table(text).splitlines()
        rows = [re.findall(r'(?:^|\|)("[^"]*"|[^|]*)', line) for line in lines]
        for number in range(12 * len(rows)):
            row = [chance.choice(ODD) if chance.random() < 0.2 else c for c in chance.choice(rows)]
            # Most of PCORnet's tables start with their key.
            has_key = cases is test_pcornet and not header.startswith(("PATID", "CASE"))
            lines.append("|".join([f"odd{number}", *row[1:]] if has_key else row))
        is_fixed = name.startswith(("DEMOGRAPHIC", "PATIENT", "DATA_COUNTS"))
        files[name] = text if is_fixed else "\n".join([header, *lines])
    converted = Converted(new_project(tmp_path), cases.__name__.rpartition("_")[2], files)

    assert converted.omop.tables["measurement"].rows > 20


def test_a_new_vocabulary_marks_the_sites_stale(tmp_path):
    project = new_project(tmp_path)
    Converted(project, "trinetx", {"PATIENT": "PATIENT_ID|BIRTH_DATE\n1|1980-05"})
    jobs = [
        dg.define_asset_job("site", [raw_zips, parsed, omop]),
        dg.define_asset_job("v", [vocab]),
    ]
    definitions = dg.Definitions(assets=[vocab, raw_zips, parsed, omop], jobs=jobs)

    with dg.instance_for_test() as instance:

        def status():
            graph = with_project(project.home, definitions).resolve_asset_graph()
            resolver = CachingStaleStatusResolver(instance, graph, LoadingContextForTest(instance))
            return resolver.get_status(dg.AssetKey(["omop", "measurement"]), "trinetx")

        run_job(project, definitions, "v", instance=instance)
        run_job(project, definitions, "site", partition_key="trinetx", instance=instance)
        assert status() is StaleStatus.FRESH
        later = {"vocab": {"path": str(athena(tmp_path / "later.zip", RELATIONS[1:]))}}
        run_job(project, definitions, "v", ops=later, instance=instance)
        assert status() is StaleStatus.STALE

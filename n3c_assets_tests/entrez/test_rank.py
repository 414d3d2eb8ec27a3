from datetime import date

import pytest
from python_calamine import CalamineWorkbook

from n3c_assets.core.errors import InputError
from n3c_assets.entrez.files import clean_file
from n3c_assets.entrez.rank.stage import rank_now
from n3c_assets.synthetic.entrez import document, sra_summary, write_run_table
from n3c_assets_tests.entrez.reading import read_csv, sql, write_csv
from n3c_assets_tests.faults import at_write, full_disk


@pytest.fixture
def ranked(configured, tmp_path):
    def run(queries, **settings):
        files = {name: {"files": list(map(str, paths))} for name, paths in queries.items()}
        project = configured(queries=files, **settings)
        ranking, _ = rank_now(project, tmp_path / "out")
        return project, {row["study"]: row for row in ranking.to_pylist()}

    return run


def test_one_study_in_four_databases_is_one_record(ranked, recorded):
    project, studies = ranked({"q": [recorded / "linked_PRJNA988806/*_esummary.json"]})
    assert sql(project, "SELECT record, study, organism FROM entrez.records") == [
        ("SRX20810432", "PRJNA988806", "Mus musculus")
    ]
    assert sql(
        project,
        "SELECT database FROM entrez.origins WHERE entity = 'study' AND field = 'title' ORDER BY 1",
    ) == [("bioproject",), ("gds",), ("sra",)]
    (study,) = studies.values()
    facts = [study[n] for n in ("samples", "papers", "also_known_as", "attributes_per_sample")]
    assert facts == [5, "39743589", "GSE236084; SRP446371", 8]
    assert (study["bases_per_sample"], study["open_share"]) == (38676949458, 1)


def test_all_recorded_sources_merge_without_double_counting(ranked, recorded):
    databases = ("biosample", "bioproject", "assembly")
    project, studies = ranked(
        {
            "replies": [
                recorded / "sra/esummary*",
                recorded / "sra/efetch*",
                recorded / "gds/esummary*",
            ],
            "others": [
                *(recorded / f"{name}/*" for name in databases),
                recorded / "pubmed/efetch*",
            ],
            "tables": [recorded / "tables/*"],
        }
    )
    assert [studies["PRJNA511021"][name] for name in ("samples", "experiments")] == [10, 10]
    assert studies["PRJNA511021"]["attributes_per_sample"] == 4
    airway = studies["PRJNA229998"]
    assert (airway["samples"], airway["papers"], airway["paired_share"]) == (16, None, 1)
    assert "treatment" in airway["compared_by"]
    assert studies["PRJNA237344"]["samples"] > 50
    assert studies["PRJNA471592"]["samples"] == 1
    strains = (
        "SELECT count(*) FROM entrez.attributes WHERE name = 'strain_type' AND accession ^@ 'SAM'"
    )
    assert sql(project, strains)[0][0] > 1000
    assert sql(project, "SELECT count(*) - count(DISTINCT record) FROM entrez.records") == [(0,)]


def test_conflicts_are_kept_and_ncbi_outranks_a_table(ranked, recorded, tmp_path):
    notes = [["Sample", "Organism", "Sex", "tissue"], ["SRS18093896", "Rattus", "male", "LUNG"]]
    project, _ = ranked(
        {
            "a": [write_csv(tmp_path / "notes.csv", notes)],
            "b": [recorded / "linked_PRJNA988806/biosample_esummary.json"],
        }
    )
    assert sql(project, "SELECT sample, organism, queries FROM entrez.samples") == [
        ("SAMN36028301", "Mus musculus", ["a", "b"])
    ]
    assert sql(project, "SELECT field, value, query FROM entrez.conflicts ORDER BY ALL") == [
        ("organism", "Mus musculus", "b"),
        ("organism", "Rattus", "a"),
        ("sex", "female", "b"),
        ("sex", "male", "a"),
    ]


def test_each_part_of_a_score(ranked, tmp_path):
    header = ["Run", "BioSample", "BioProject", "Bases", "LibraryLayout", "Consent", "ReleaseDate"]
    header += ["Assay Type", "Instrument", "treatment", "study_title"]
    good = [
        [
            f"SRR{n}",
            f"SAMN{n}",
            "PRJNA1",
            10**9,
            "PAIRED",
            "public",
            "2020-01-01",
            "WGS",
            "X",
            "ab"[n % 2],
            "Lung-cancer",
        ]
        for n in range(10)
    ]
    poor = [
        "SRR99",
        "SAMN99",
        "PRJNA2",
        10**7,
        "SINGLE",
        "GRU",
        "2015-01-01",
        "WGS",
        "",
        "missing",
        "Lungfish",
    ]
    weights = dict.fromkeys(
        ["samples", "depth", "completeness", "design", "paper", "open_access", "date", "terms"], 1
    )
    table = write_csv(tmp_path / "runs.csv", [header, poor, *good])
    _, studies = ranked({"q": [table]}, weights=weights, terms=["lung", "lung cancer", "c++"])
    parts = {
        name: [row[f"points_{part}"] / 12.5 for part in weights] for name, row in studies.items()
    }
    assert parts == {
        "PRJNA1": pytest.approx([1 / 3, 2 / 3, 0.1, 1, 0, 1, 1, 2 / 3], abs=0.001),
        "PRJNA2": pytest.approx([0, 0, 0, 0, 0, 0, 0.5, 0], abs=0.001),
    }
    assert [row["rank"] for row in studies.values()] == [1, 2]
    assert studies["PRJNA1"]["score"] == pytest.approx(12.5 * sum(parts["PRJNA1"]))


def test_weights_change_the_order(ranked, tmp_path):
    write_run_table(tmp_path / "runs.csv", range(100, 400))
    others = dict.fromkeys(
        ("samples", "depth", "completeness", "design", "paper", "open_access"), 0
    )
    _, studies = ranked({"q": [tmp_path / "runs.csv"]}, weights=others)
    dates = [study["published"] for study in studies.values()]
    assert (len(dates), dates) == (9, sorted(dates, reverse=True))


def test_a_title_stays_text_in_every_format(ranked, workspace, tmp_path, browser):
    title = '=1+1 <img src="x">'
    ranked(
        {"q": [write_csv(tmp_path / "t.csv", [["BioProject", "study_title"], ["PRJNA1", title]])]}
    )
    out = tmp_path / "out"
    assert read_csv(out / "ranking.csv")[1][:3] == ["1", "PRJNA1", f"'{title}"]
    workbook = CalamineWorkbook.from_path(out / "ranking.xlsx")
    sheet = workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert sheet[1][:3] == [1, "PRJNA1", title]
    page = browser.new_page()
    page.goto((out / "ranking.html").as_uri())
    assert title in page.inner_text("#studies")
    assert not page.locator("img").count()

    table = [["study", title], *([f"SRP{n % 5}", n % 5] for n in range(50))]
    clean_file(workspace, write_csv(tmp_path / "wide.csv", table), out)
    page.goto((out / "report.html").as_uri())
    assert "by_study" in page.locator("svg").text_content()
    assert title in page.inner_text("#decisions")
    assert not page.locator("img").count()


def test_dates_and_amounts_as_spreadsheets_spell_them(configured, tmp_path):
    spellings = [
        ("2020-01-13T23:00:00-05:00", "2500000000"),
        ("1/13/20", "2.5E+09"),
        ("13.01.2020", "2,500,000,000"),
        ("1/2/2020", "many"),
    ]
    for n, cells in enumerate(spellings):
        table = [["RUN", "BIOPROJECT", "RELEASEDATE", "BASES"], [f"SRR{n}", f"PRJNA{n}", *cells]]
        write_csv(tmp_path / f"runs_{n}.csv", table)
    project = configured(queries={"q": {"files": [str(tmp_path / "runs_*.csv")]}})
    ranking, findings = rank_now(project, tmp_path / "out")
    facts = [(row["published"], row["bases_per_sample"]) for row in ranking.to_pylist()]
    assert facts == [(date(2020, 1, 13), 2_500_000_000)] * 3 + [(None, None)]
    assert ["runs_3" in f.message and "ambiguous" in f.message for f in findings] == [True]


def test_nothing_to_rank_says_what_to_do(project, tmp_path, eutils):
    with pytest.raises(InputError, match="n3c entrez harvest"):
        rank_now(project, tmp_path)
    assert not eutils.calls


def test_a_run_that_is_not_loaded_yet_is_not_called_controlled(ranked, tmp_path):
    unloaded = sra_summary(101).replace(' cluster_name="public" static', " static")
    (tmp_path / "sra.xml").write_text(document("eSummaryResult", [sra_summary(100), unloaded]))
    _, studies = ranked({"q": [tmp_path / "sra.xml"]})
    assert studies["PRJNA4"]["open_share"] == 1


@pytest.mark.parametrize("write", [3, 5])
def test_a_full_disk_at_any_stage_is_healed_by_a_rerun(configured, tmp_path, write):
    write_run_table(tmp_path / "runs.csv", range(100, 110))
    project = configured(queries={"q": {"files": [str(tmp_path / "runs.csv")]}})
    with at_write(write, full_disk), pytest.raises(OSError, match="No space"):
        rank_now(project, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert sorted(rank_now(project, tmp_path / "out")[0]["samples"].to_pylist()) == [2, 8]


def test_other_run_tables_give_their_facts_and_only_true_attributes(ranked, tmp_path):
    tables = {
        "old.txt": "Run_s\tBioSample_s\tSRA_Study_s\tMBases_l\tOrganism_s\tsource_s\ttissue_s\n"
        "SRR1\tSAMN1\tSRP1\t3\tQuercus alba\t<not provided>\tleaf\n",
        "new.txt": "Run,BioSample,SRA Study,Bases,Organism,site\n"
        'SRR2,SAMN2,SRP2,20,Zea mays,"Ames\\, Iowa"\n',
        "sra_result.csv": "Experiment Accession,Organism Name,Submitter,Study Accession,"
        "Sample Accession,Total RUNs,Total Bases\nSRX3,Mus musculus,GEO,SRP3,SRS3,2,30\n",
        "ena.tsv": "run_accession\tstudy_accession\tread_count\tbase_count\tfastq_md5\n"
        "ERR4\tERP4\t4\t40\tabc\n",
        "runinfo.xml": "<SraRunInfo><Row><Run>SRR5</Run><bases>50</bases><SRAStudy>SRP5</SRAStudy>"
        "<BioSample>SAMN5</BioSample><ScientificName>Bos</ScientificName></Row></SraRunInfo>",
    }
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    project, studies = ranked({"q": [tmp_path / name for name in tables]})
    assert {name: (row["bases_per_sample"], row["organisms"]) for name, row in studies.items()} == {
        "SRP1": (3_000_000, "Quercus alba"),
        "SRP2": (20, "Zea mays"),
        "SRP3": (30, "Mus musculus"),
        "ERP4": (40, None),
        "SRP5": (50, "Bos"),
    }
    assert sql(project, "SELECT accession, name, value FROM entrez.attributes ORDER BY 1") == [
        ("SAMN1", "tissue", "leaf"),
        ("SAMN2", "site", "Ames, Iowa"),
    ]

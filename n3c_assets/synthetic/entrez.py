"""Invented studies in the shapes that NCBI serves. A record follows from its UID alone."""

import csv
import random
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from xml.sax.saxutils import escape

_TISSUES = ("lung", "liver", "blood", "colon", "kidney", "brain", "skin")
_CONDITIONS = ("influenza", "sepsis", "asthma", "fibrosis", "hypoxia", "diabetes")
_ORGANISMS = (("9606", "Homo sapiens"), ("9606", "Homo sapiens"), ("10090", "Mus musculus"))
_INSTRUMENTS = ("Illumina NovaSeq 6000", "Illumina HiSeq 2500", "NextSeq 500")
# Each hundred experiments form three studies.
_STUDY_STARTS = (0, 8, 32)


class Study(NamedTuple):
    number: int
    tissue: str
    condition: str
    taxid: str
    organism: str
    instrument: str
    layout: str
    date: str
    spots: int
    detail: int

    @property
    def title(self) -> str:
        return f"Gene expression of {self.tissue} in {self.condition}, cohort {self.number}"


@lru_cache(maxsize=4096)
def study(number: int) -> Study:
    draw = random.Random(number)
    return Study(
        number,
        draw.choice(_TISSUES),
        draw.choice(_CONDITIONS),
        *draw.choice(_ORGANISMS),
        draw.choice(_INSTRUMENTS),
        draw.choice(("PAIRED", "PAIRED", "SINGLE")),
        f"{draw.randint(2012, 2025)}/{draw.randint(1, 12):02}/{draw.randint(1, 28):02}",
        draw.randint(1, 60) * 1_000_000,
        draw.randint(1, 6),
    )


def study_of(uid: int) -> Study:
    return study(3 * (uid // 100) + sum(uid % 100 >= start for start in _STUDY_STARTS))


def sample_accession(uid: int) -> str:
    """Every fifth study is European, and there the digits are not the UID."""
    return f"SAMEA{uid + 7}" if study_of(uid).number % 5 == 0 else f"SAMN{uid:08}"


def runs_of(uid: int) -> list[tuple[str, int]]:
    spots = study_of(uid).spots + uid * 7919 % 999_983
    return [(f"SRR{2 * uid + n}", spots + n) for n in range(1 + (uid % 10 == 0))]


def attributes_of(uid: int) -> dict[str, str]:
    own = study_of(uid)
    known = {
        "tissue": own.tissue,
        "disease": own.condition if uid % 2 else "healthy",
        "sex": ("female", "male", "not collected")[uid % 3],
        "age": f"{20 + uid * 13 % 60} years",
        "treatment": ("none", "dexamethasone")[uid // 2 % 2],
        f"score_{own.number}": str(uid % 17),
    }
    return dict(list(known.items())[: own.detail])


def sra_fields(uid: int) -> dict[str, str]:
    """The fields of a summary, escaped as in an XML reply."""
    own, runs = study_of(uid), runs_of(uid)
    spots = sum(count for _, count in runs)
    title = f"GSM{uid}: {own.tissue} of donor {uid % 100}; {own.organism}; RNA-Seq"
    experiment = (
        f'<Summary><Title>{title}</Title><Platform instrument_model="{own.instrument}">ILLUMINA'
        f'</Platform><Statistics total_runs="{len(runs)}" total_spots="{spots}" '
        f'total_bases="{spots * 150}" total_size="{spots * 47}" load_done="true" '
        f'cluster_name="public"/></Summary><Submitter acc="SRA{own.number}" center_name="Centre '
        f'{own.number % 40}" contact_name="Sequencing core facility" lab_name=""/>'
        f'<Experiment acc="SRX{uid}" ver="1" status="public" name="{title}"/>'
        f'<Study acc="SRP{own.number}" name="{own.title}"/>'
        f'<Organism taxid="{own.taxid}" ScientificName="{own.organism}"/>'
        f'<Sample acc="SRS{uid}" name=""/><Instrument ILLUMINA="{own.instrument}"/>'
        f"<Library_descriptor><LIBRARY_NAME>lib{uid}</LIBRARY_NAME>"
        "<LIBRARY_STRATEGY>RNA-Seq</LIBRARY_STRATEGY><LIBRARY_SOURCE>TRANSCRIPTOMIC"
        "</LIBRARY_SOURCE><LIBRARY_SELECTION>cDNA</LIBRARY_SELECTION>"
        f"<LIBRARY_LAYOUT><{own.layout}/></LIBRARY_LAYOUT><LIBRARY_CONSTRUCTION_PROTOCOL>"
        f"Total RNA of frozen {own.tissue} was extracted, selected for poly(A) and sheared, by "
        f"protocol {own.number}.</LIBRARY_CONSTRUCTION_PROTOCOL></Library_descriptor>"
        f"<Bioproject>PRJNA{own.number}</Bioproject><Biosample>{sample_accession(uid)}</Biosample>"
    )
    listed = "".join(
        f'<Run acc="{run}" total_spots="{count}" total_bases="{count * 150}" load_done="true" '
        'is_public="true" cluster_name="public" static_data_available="true"/>'
        for run, count in runs
    )
    dates = {"CreateDate": own.date, "UpdateDate": own.date}
    return {"ExpXml": escape(experiment), "Runs": escape(listed), "ExtLinks": "", **dates}


def sra_summary(uid: int) -> str:
    items = (f'\t<Item Name="{n}" Type="String">{v}</Item>\n' for n, v in sra_fields(uid).items())
    return f"<DocSum>\n\t<Id>{uid}</Id>\n{''.join(items)}</DocSum>"


def biosample(uid: int) -> str:
    own, accession = study_of(uid), sample_accession(uid)
    attributes = "".join(
        f'<Attribute attribute_name="{name.title()}" harmonized_name="{name}">{value}</Attribute>'
        for name, value in attributes_of(uid).items()
    )
    return (
        f'<BioSample access="public" publication_date="{own.date.replace("/", "-")}T00:00:00.000" '
        f'id="{uid}" accession="{accession}"><Ids><Id db="BioSample">{accession}</Id>'
        f'<Id db="SRA">SRS{uid}</Id></Ids><Description><Title>{own.tissue} of donor {uid % 100}'
        f'</Title><Organism taxonomy_id="{own.taxid}" taxonomy_name="{own.organism}"/>'
        f"</Description><Attributes>{attributes}</Attributes><Links>"
        f'<Link type="entrez" target="bioproject" label="PRJNA{own.number}">{own.number}</Link>'
        "</Links></BioSample>"
    )


def bioproject(uid: int) -> str:
    own = study(uid)
    paper = f'<Publication id="{90_000_000 + uid}"><DbType>ePubmed</DbType></Publication>'
    return (
        f'<DocumentSummary uid="{uid}"><Project><ProjectID><ArchiveID accession="PRJNA{uid}" '
        f'archive="NCBI" id="{uid}"/></ProjectID><ProjectDescr><Title>{own.title}</Title>'
        f"<Description>An invented comparison of {own.condition} with health.</Description>"
        f"{paper * (uid % 2)}</ProjectDescr></Project></DocumentSummary>"
    )


def document(root: str, records: Iterable[str]) -> str:
    return "\n".join(
        ['<?xml version="1.0" encoding="UTF-8" ?>', f"<{root}>", *records, f"</{root}>\n"]
    )


def write_run_table(path: Path, uids: Iterable[int]) -> None:
    """A table as the Run Selector exports it: a row per run, and a column per attribute."""
    rows = [
        {
            "Run": run,
            "Assay Type": "RNA-Seq",
            "Bases": spots * 150,
            "BioProject": f"PRJNA{(own := study_of(uid)).number}",
            "BioSample": sample_accession(uid),
            "Consent": "public",
            "Experiment": f"SRX{uid}",
            "Instrument": own.instrument,
            "LibraryLayout": own.layout,
            "Organism": own.organism,
            "ReleaseDate": f"{own.date.replace('/', '-')}T00:00:00Z",
            "SRA Study": f"SRP{own.number}",
            **attributes_of(uid),
        }
        for uid in uids
        for run, spots in runs_of(uid)
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list({name: None for row in rows for name in row}))
        writer.writeheader()
        writer.writerows(rows)


def write_saved_files(replies: Path, tables: Path) -> None:
    """Twelve studies as replies, and an overlapping run table. A title needs repair."""
    uids = range(100, 500)
    samples = document("BioSampleSet", map(biosample, uids))
    projects = sorted({study_of(uid).number for uid in uids})
    files = {
        "sra.xml": document("eSummaryResult", map(sra_summary, uids)),
        "biosample.xml": samples.replace(" of donor 7<", " & plasma of donor 7<", 1),
        "bioproject.xml": document("RecordSet", map(bioproject, projects)),
    }
    for folder in (replies, tables):
        folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (replies / name).write_text(text, encoding="utf-8")
    write_run_table(tables / "SraRunTable.csv", range(400, 600))

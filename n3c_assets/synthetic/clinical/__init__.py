"""Synthetic hospital submissions."""

from pathlib import Path

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.sites import check_abbreviation
from n3c_assets.core.project import Project
from n3c_assets.synthetic.clinical.act import act_files
from n3c_assets.synthetic.clinical.export import EXTRACT_DATE, write_zip
from n3c_assets.synthetic.clinical.omop import omop_files, pedsnet_files
from n3c_assets.synthetic.clinical.pcornet import pcornet_files
from n3c_assets.synthetic.clinical.population import create_population
from n3c_assets.synthetic.clinical.trinetx import trinetx_files
from n3c_assets.synthetic.clinical.vocabulary import write_vocabulary

_TABLES = {
    Cdm.OMOP: omop_files,
    Cdm.PCORNET: pcornet_files,
    Cdm.ACT: act_files,
    Cdm.TRINETX: trinetx_files,
    Cdm.PEDSNET: pedsnet_files,
}


def write_submission(
    abbreviation: str,
    cdm: Cdm,
    persons: int,
    seed: int,
    out: Path,
    *,
    lost_persons: float = 0,
    rare_codes: int = 0,
) -> Path:
    """Write a zip as a site's exporter would, and its vocabulary in `out/vocabulary`.

    `lost_persons` is the share of persons that are left out while their rows stay.
    `rare_codes` adds invented codes, for a spread like a real hospital's.
    """
    check_abbreviation(abbreviation)
    path = out / f"{abbreviation}_{cdm.spellings[0]}_{EXTRACT_DATE:%Y%m%d}.zip"
    out.mkdir(parents=True, exist_ok=True)
    with Project.temporary() as project, project.connect() as connection:
        create_population(connection, persons, seed, rare_codes)
        connection.execute(f"DELETE FROM persons WHERE person <= {int(persons * lost_persons)}")
        write_vocabulary(connection, out / "vocabulary")
        with project.lake.scratch() as scratch:
            write_zip(connection, _TABLES[cdm](), abbreviation, cdm, scratch, path)
    return path

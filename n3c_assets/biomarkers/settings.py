"""The `[biomarkers]` table of `n3c.toml`."""

from pydantic import Field

from n3c_assets.core.settings import Section


class BiomarkerSettings(Section):
    """Biomarker IDs. The secret mongodb_password applies here."""

    table = "biomarkers"
    mongodb_url: str = Field(
        "",
        description="mongodb://user@host:port of the ID store. Empty means the embedded store.",
    )
    mongodb_database: str = Field("biomarkerdb_api", description="The database on that server.")
    timeout_seconds: float = Field(10, gt=0, description="How long to wait to reach MongoDB.")
    embedded_file: str = Field(
        "biomarkers.sqlite", description="The embedded store, relative to the project."
    )
    drop_folder: str = Field(
        "biomarkers",
        description="Where curators drop files: below drop.location, or a whole path or sftp:// "
        "URL. Empty turns the sensor off.",
    )
    most_waiting: int = Field(
        100, ge=0, description="The review backlog check warns above this many records."
    )
    longest_wait_days: float = Field(
        30, ge=0, description="The review backlog check warns when a record has waited longer."
    )


SECTIONS = (BiomarkerSettings,)

"""The table [entrez] of `n3c.toml`."""

from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from n3c_assets.core.settings import Section

QUERY_NAME = r"^[a-z](_?[a-z0-9]){0,47}$"
DATABASE_NAME = r"^[a-z][a-z0-9_]{0,31}$"

_REASONS = (
    "control sample",
    "sample group",
    "synthetic construct",
    "lab stock",
    "third party data",
    "data agreement established pre-2023",
    "endangered species",
    "human-identifiable",
)
_MISSING_TERMS = (
    *("missing", "not applicable", "not collected", "not provided", "restricted access"),
    *(f"missing: {reason}" for reason in _REASONS),
    *(f"not applicable: {reason}" for reason in _REASONS[:2]),
    *("na", "n/a", "null"),
)


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Query(_Options):
    db: Annotated[str, StringConstraints(pattern=DATABASE_NAME)] = "sra"
    term: Annotated[str, StringConstraints(strip_whitespace=True)] = ""
    follow: bool = False
    files: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not self.term and not self.files:
            raise ValueError("give a term to search for, or saved files")
        if self.follow and self.db != "sra":
            raise ValueError("only an sra query can follow its accessions")
        return self


Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Weights(_Options):
    samples: Weight = 3
    depth: Weight = 1
    completeness: Weight = 2
    design: Weight = 2
    paper: Weight = 1
    open_access: Weight = 1
    date: Weight = 1
    terms: Weight = 3


class EntrezSettings(Section):
    """NCBI metadata. The secret ncbi_api_key raises the rate limit from 3 to 10 calls a second."""

    table = "entrez"
    base_url: str = Field(
        "https://eutils.ncbi.nlm.nih.gov/entrez/eutils/",
        pattern=r"^https?://[^/\s]+",
        description="Where the E-utilities are.",
    )
    email: str = Field(
        "", pattern=r"^\S*$", description="An address at which NCBI can reach you about a harvest."
    )
    drop_folder: str = Field(
        "",
        description="A folder below drop.location to watch for saved records and tables, which "
        "become the query `dropped`.",
    )
    schedule: str = Field(
        "0 22 * * 6",
        description="When queries are harvested, as cron in New York time. NCBI asks that large "
        "jobs run at night or at weekends.",
    )
    requests_per_second: float = Field(
        0, ge=0, description="Calls a second; 0 means NCBI's limit, which only a mirror can exceed."
    )
    batch_size: int = Field(5000, ge=1, le=10_000, description="The most records in one call.")
    connections: int = Field(8, ge=1, le=32, description="Calls under way at once.")
    attempts: int = Field(7, ge=1, description="Tries of one call before a harvest stops.")
    retry_seconds: float = Field(
        1, ge=0, description="The wait before the second try; it doubles after each."
    )
    timeout_seconds: float = Field(120, gt=0, description="How long a reply may be silent.")
    refresh_days: float = Field(
        30,
        ge=0,
        description="In a database that cannot be searched by modification date, records are "
        "fetched again at this age.",
    )
    missing_terms: tuple[str, ...] = Field(
        _MISSING_TERMS, description="Whole cells that count as empty, in any letter case."
    )
    sparse_share: float = Field(
        0.95, ge=0, le=1, description="A column with more empty cells moves to the long table."
    )
    terms: tuple[str, ...] = Field((), description="Words or phrases that raise a study's rank.")
    weights: Weights = Field(
        Weights(),
        description="[entrez.weights] weighs the parts of a study's score: "
        + ", ".join(f"{name} = {weight:g}" for name, weight in Weights())
        + ".",
    )
    queries: dict[Annotated[str, StringConstraints(pattern=QUERY_NAME)], Query] = Field(
        {},
        description='[entrez.queries.NAME] is one query: db = "sra", term = "...", follow = true '
        'to add its samples and projects, and files = ["saved/*.xml"] for saved records or tables.',
    )

    @property
    def empty_cells(self) -> tuple[str, ...]:
        """What an empty cell looks like once it is lower-cased and stripped."""
        terms = [term.strip().lower() for term in self.missing_terms]
        # Older Run Selector tables put this one in angle brackets.
        return ("", *terms, *(f"<{term}>" for term in terms if term == "not provided"))


SECTIONS = (EntrezSettings,)

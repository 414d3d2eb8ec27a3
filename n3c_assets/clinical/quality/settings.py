"""The quality tables of `n3c.toml`."""

from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from n3c_assets.core.settings import Section

_Address = Annotated[str, StringConstraints(pattern=r"^[^\s@<>,;]+@[^\s@<>,;]+$")]
_Url = Annotated[str, StringConstraints(pattern=r"^https?://\S+$")]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Override(_Entry):
    """A rule's level or threshold, everywhere or for one site, table or column."""

    rule: str
    site: str = ""
    table: str = ""
    field: str = ""
    level: Literal["error", "warn", "off"] | None = None
    threshold: float | None = Field(None, ge=0)
    note: str = ""

    @model_validator(mode="after")
    def _is_explained(self) -> Self:
        if self.site and not self.note.strip():
            raise ValueError("an exception for one site needs a note that says why")
        return self


class GateSettings(Section):
    """What holds a submission back."""

    table = "gate"
    most_quarantined_percent: float = Field(
        1, ge=0, le=100, description="More quarantined rows than this, in any table, hold it."
    )
    approve_first_submission: bool = Field(
        False, description="Hold a site's submissions until an operator has approved one."
    )
    rules: list[Override] = Field(
        [],
        description="Changes to rules. Each has a rule, a level (error, warn or off) or a "
        "threshold, and may name a table, a field, or a site with a note. The most specific wins.",
    )


class SqlCheck(_Entry):
    """A user's own rule: the rows of `table` for which `where` holds are its violations."""

    name: Annotated[str, StringConstraints(pattern=r"^[A-Za-z]\w{0,63}$")]
    table: str
    where: str
    among: str = "true"
    category: Literal["Conformance", "Completeness", "Plausibility"] = "Plausibility"
    level: Literal["error", "warn", "off"] = "warn"
    threshold: float = Field(0, ge=0, le=100)
    meaning: str = ""
    remedy: str = ""


class QualitySettings(Section):
    """What is measured in each submission."""

    table = "quality"
    study_start: date = Field(date(2018, 1, 1), description="The first day of the study window.")
    study_end: date | None = Field(None, description="Its last day, if it has one.")
    profiles: list[Literal["covid"]] = Field(
        [], description='["covid"] adds the checks of COVID-19 tests and diagnoses.'
    )
    thresholds: Path | None = Field(
        None, description="A folder of DataQualityDashboard's threshold files for CDM 5.4."
    )
    submission_days: int = Field(
        30, gt=0, description="Days until a site's next zip is due, if its MANIFEST names no date."
    )
    checks: list[SqlCheck] = Field(
        [],
        description="Your own checks. Each has a name, a table and an SQL condition `where`, and "
        "may have `among`, a category, a level, a threshold, a meaning and a remedy.",
    )


class Group(_Entry):
    """Who hears of what. With neither sites nor domains, a group hears of everything."""

    sites: list[str] = []
    domains: list[Literal["clinical", "biomarkers", "entrez", "acedb", "search"]] = []
    # `error` is holds and crashes. `warn` adds new warnings and overdue sites.
    severity: Literal["error", "warn"] = "warn"
    email: list[_Address] = []
    webhooks: list[_Url] = []
    # The names of secrets that hold a URL, for webhooks whose address is their password.
    webhook_secrets: list[Annotated[str, StringConstraints(pattern=r"^\w+$")]] = []


class NotificationSettings(Section):
    """Who is told of holds, crashes, new warnings and overdue sites. See docs/quality.md."""

    table = "notifications"
    smtp_host: str = Field("localhost", description="The mail server.")
    smtp_port: int = Field(587, gt=0, lt=65536, description="Its port.")
    smtp_security: Literal["starttls", "tls", "none"] = Field(
        "starttls", description="starttls, tls or none. The server's certificate is verified."
    )
    smtp_user: str = Field("", description="Logs in with this and the secret smtp_password.")
    sender: _Address = Field("n3c@localhost", description="The address that mail comes from.")
    timeout_seconds: float = Field(10, gt=0, description="How long to wait for a server.")
    groups: dict[str, Group] = Field(
        {},
        description="Health-check groups, as [notifications.groups.NAME], with sites or domains, a "
        "severity (error or warn), and email, webhooks or webhook_secrets.",
    )


SECTIONS = (GateSettings, QualitySettings, NotificationSettings)

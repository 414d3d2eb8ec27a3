"""The quality tables of `n3c.toml`."""

from pydantic import Field

from n3c_assets.core.settings import Section


class GateSettings(Section):
    """What holds a submission back."""

    table = "gate"
    most_quarantined_percent: float = Field(
        1, ge=0, le=100, description="More quarantined rows than this, in any table, hold it."
    )


SECTIONS = (GateSettings,)

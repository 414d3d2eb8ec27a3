"""The domains, and the modules through which the outer layers reach each of them.

===================================  =====================================================
`n3c_assets.<domain>.settings`       `SECTIONS`, its tables in `n3c.toml`
`n3c_assets.<domain>.status`         `summarise(project)`, its tables in `n3c status`
`n3c_assets.orchestration.<domain>`  `definitions.build(project)` and `demo.run(project)`
`n3c_assets.cli.<domain>`            `register(app)`, its commands
===================================  =====================================================
"""

from importlib import import_module
from types import ModuleType

DOMAINS = ("clinical", "biomarkers", "entrez", "acedb", "search")


def domain_modules(pattern: str) -> list[ModuleType]:
    """Import one module per domain; `{}` in the pattern stands for the domain's name."""
    return [import_module(f"n3c_assets.{pattern.format(domain)}") for domain in DOMAINS]

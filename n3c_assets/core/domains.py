"""The domains, and the modules through which the outer layers reach each of them.

===================================  =====================================================
`n3c_assets.<domain>.settings`       `SECTIONS`, its tables in `n3c.toml`
`n3c_assets.<domain>.status`         `summarise(project)`, its tables in `n3c status`
`n3c_assets.orchestration.<domain>`  `definitions.build(project)` and `demo.run(project)`
`n3c_assets.cli.<domain>`            `register(app)`, its commands
===================================  =====================================================
"""

from importlib import import_module
from pathlib import Path
from types import ModuleType

DOMAINS = ("clinical", "biomarkers", "entrez", "acedb", "search")


def domain_modules(pattern: str) -> list[ModuleType]:
    """Import one module per domain; `{}` in the pattern stands for the domain's name."""
    paths = {d: Path(__file__).parents[1] / pattern.format(d).replace(".", "/") for d in DOMAINS}
    present = [
        d for d, p in paths.items() if p.with_suffix(".py").exists() or (p / "__init__.py").exists()
    ]
    return [import_module(f"n3c_assets.{pattern.format(domain)}") for domain in present]

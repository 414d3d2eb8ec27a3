"""Self-contained HTML pages. Templates extend `base.html`, and all values are escaped."""

from functools import cache

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined


@cache
def _environment(package: str) -> Environment:
    loader = ChoiceLoader([PackageLoader(package), PackageLoader("n3c_assets.core")])
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters["thousands"] = "{:,}".format
    return environment


def render_page(package: str, template: str, **values: object) -> str:
    """Render a template from the `templates` folder of `package`."""
    return _environment(package).get_template(template).render(**values)

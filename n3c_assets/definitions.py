"""The code location that `workspace.yaml` names. `N3C_HOME` chooses the project."""

from n3c_assets.core.project import default_home
from n3c_assets.orchestration.build import build_definitions

defs = build_definitions(default_home())

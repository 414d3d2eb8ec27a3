"""Dagster wiring: assets, checks, sensors and resources, in a package per domain.

Dagster reads annotations at run time, so no module here postpones them.
"""

import warnings

# The early Dagster features that we rely on, and test.
for _feature in (
    ".*partitions_def.*(AssetCheckSpec|asset_check)",
    ".*create_dagster_pandas",
    ".*PandasColumn",
):
    warnings.filterwarnings("ignore", message=_feature)

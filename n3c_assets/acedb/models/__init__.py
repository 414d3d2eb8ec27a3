"""`models.wrm`, plain or annotated, and the schema that it defines."""

from n3c_assets.acedb.models.building import build_schema
from n3c_assets.acedb.models.schema import COMMENT, Attribute, Model, Schema, Slot

__all__ = ["COMMENT", "Attribute", "Model", "Schema", "Slot", "build_schema"]

"""Source models. Each is a folder, named as the model, whose `MODEL` is a `SourceModel`."""

from importlib import import_module

from n3c_assets.clinical.cdm import Cdm
from n3c_assets.clinical.sources.model import SourceModel


def source_model(cdm: Cdm) -> SourceModel:
    model: SourceModel = import_module(f"{__name__}.{cdm.value}").MODEL
    return model

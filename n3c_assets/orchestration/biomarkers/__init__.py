"""The biomarker part of the asset graph."""

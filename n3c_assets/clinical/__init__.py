"""Hospitals' submissions: from a zip to OMOP tables, a verdict and the releases."""

"""Two-level biomarker IDs, compatible with BiomarkerKB's."""

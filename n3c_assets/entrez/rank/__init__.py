"""Scoring studies, and showing the parts of each score."""

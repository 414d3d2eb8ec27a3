"""Measuring and judging the quality of submissions."""

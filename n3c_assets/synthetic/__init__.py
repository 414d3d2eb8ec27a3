"""Seeded generators of inputs for the demo, tests and benchmarks."""

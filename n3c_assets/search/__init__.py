"""Search indices for Guppy, built from a Gen3 graph or from any dataset of the lake."""

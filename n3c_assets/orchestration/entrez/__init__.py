"""The Entrez part of the asset graph."""

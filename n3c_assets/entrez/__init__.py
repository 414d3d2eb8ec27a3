"""NCBI Entrez metadata: harvested, flattened, cleaned without loss, merged and ranked."""

"""The clinical assets, with one partition for each site."""

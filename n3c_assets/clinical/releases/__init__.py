"""Each site's released sets, and the numbered releases that pool them."""

"""Where users' code runs, and the lifespan that surrounds it."""

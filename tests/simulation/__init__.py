"""A seeded simulation of the production code, against the oracle "the same history, in order, once"."""

"""Runs the ledger's rules against the store and the engine, with one lane per key in a process."""

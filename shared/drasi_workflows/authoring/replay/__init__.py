"""Workflow code. Dapr replays it from the history at every turn, so nothing here does I/O or reads a clock.

Running instances depend on the order and the size of what it schedules. See `Run.is_legacy` before you change either.
"""

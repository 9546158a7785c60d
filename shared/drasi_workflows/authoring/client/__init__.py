"""Talks to workflows from outside. It does I/O, and is never replayed."""

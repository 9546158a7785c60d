"""State machines, built on `replay` and replayed like it."""

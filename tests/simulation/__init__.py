"""A seeded simulation of the production code, judged from outside.

`scenario` draws a schedule, `world` plays it, and `verdict` compares what the workflows saw with `oracle`.
The verdict knows what was sent and delivered, what reached the engine, what was reported and what is parked.
It never reads the ledger, so a mistake in the ledger cannot excuse itself.
"""

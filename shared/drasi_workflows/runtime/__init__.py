"""Carries out what `core` decides: the reaction, one worker for each key, and the redelivery policy."""

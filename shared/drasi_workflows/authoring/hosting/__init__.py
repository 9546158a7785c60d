"""The workflow app: registration, the kit's own activities and topic subscribers. It is never replayed."""

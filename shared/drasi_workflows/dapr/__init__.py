"""Calls to Dapr: its state API, and its workflow API through the sidecar or an output binding."""

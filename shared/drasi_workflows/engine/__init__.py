"""Calls to Dapr's workflow engine, through the sidecar or an output binding."""

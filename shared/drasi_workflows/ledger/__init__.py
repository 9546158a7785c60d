"""The record per key, the pure rules over it, and its place in a Dapr state store."""

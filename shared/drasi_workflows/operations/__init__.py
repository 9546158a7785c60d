"""What operators do to a running reaction: explain, retry, reconcile, forget."""

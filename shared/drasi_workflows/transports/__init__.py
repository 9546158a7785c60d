"""Ways to bring messages to `Reaction.handle` without the Functions host."""

# On a sparse stream, `Settle` caps a replica at four changes a second per message in flight.
IN_FLIGHT = 512
# Longer than a lease, so that one lost reply is outlasted.
PATIENCE_SECONDS = 30.0

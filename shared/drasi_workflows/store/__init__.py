"""What a reaction keeps in its state store: records, frontiers, parked changes and their indexes."""

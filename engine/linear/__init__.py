"""Linear models, trained one coefficient at a time."""

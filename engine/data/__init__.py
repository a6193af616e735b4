"""Feature matrices, and their binned form for tree training."""

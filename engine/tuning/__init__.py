"""Choosing settings by how they do on held-out rows: folds, the no-settings recipe, and the timed search."""

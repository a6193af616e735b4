"""Drawing the rows that a tree learns from."""

"""Immutable model versions and their aliases."""

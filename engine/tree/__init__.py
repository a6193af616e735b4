"""Histogram boosted trees."""

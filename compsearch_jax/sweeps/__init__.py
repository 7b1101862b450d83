"""Sweeps: every combination of items, models and strategies."""

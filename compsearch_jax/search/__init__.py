"""Strategies: a belief and a rule for the next query, as pure functions for one search."""

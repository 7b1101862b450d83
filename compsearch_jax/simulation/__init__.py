"""Searches against a simulated oracle: one as a pure function, or millions in lanes."""

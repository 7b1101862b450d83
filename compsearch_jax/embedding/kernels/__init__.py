"""Algorithms that step on an objective: pure `init` and `step` over a small state."""

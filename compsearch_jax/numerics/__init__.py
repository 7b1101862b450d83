"""Numerical building blocks: normal tails, widest directions, the nearest unseen item."""

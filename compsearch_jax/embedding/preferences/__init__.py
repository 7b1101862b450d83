"""A fit to preferences, which places items and people together."""

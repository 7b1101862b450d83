"""The page about an embedding."""

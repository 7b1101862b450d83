"""A site on which visitors search among pictures."""

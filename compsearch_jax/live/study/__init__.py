"""A study with participants, who answer triplets or odd-one-out questions."""

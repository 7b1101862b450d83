"""What runs a study, and writes down its figure, its numbers and its settings."""

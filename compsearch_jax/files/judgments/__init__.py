"""Read judgments from a file."""

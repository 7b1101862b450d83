"""What is asked of fits once they exist."""

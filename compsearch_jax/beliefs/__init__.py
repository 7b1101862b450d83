"""Where the target may be."""

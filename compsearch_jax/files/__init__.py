"""Feature tables in; results out and in."""

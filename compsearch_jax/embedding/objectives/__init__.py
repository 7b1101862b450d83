"""What a fit minimises: pure functions of the points and a batch of answers."""

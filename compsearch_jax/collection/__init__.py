"""Which questions to ask next for an embedding, and how many answers a study needs."""

"""Learn2Search: the loop between simulated searches and the embedding that they teach."""

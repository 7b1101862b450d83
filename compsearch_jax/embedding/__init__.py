"""Learn the items' geometry from judgments."""

"""How people choose."""

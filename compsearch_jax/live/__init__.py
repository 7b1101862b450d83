"""Searches by people: a session, and a server that logs them and learns from them."""

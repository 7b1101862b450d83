"""The `compsearch` command. Each command parses, calls the library and prints."""

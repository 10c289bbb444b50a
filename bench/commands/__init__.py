"""The commands, by subject. Each parses its flags, calls one function and prints."""

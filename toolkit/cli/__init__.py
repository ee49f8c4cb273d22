"""The bt command: parse, call, print."""

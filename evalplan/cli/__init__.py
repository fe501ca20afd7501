"""The command line: one small module a command, and no logic."""

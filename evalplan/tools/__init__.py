"""The commands that need no study: each is one function with a typed result."""

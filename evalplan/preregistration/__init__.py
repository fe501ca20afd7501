"""The plan: how it is built from a pilot, and the tests that it commits to."""

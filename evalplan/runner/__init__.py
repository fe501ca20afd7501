"""Collecting answers: the answer store, the collection loop and the engines."""

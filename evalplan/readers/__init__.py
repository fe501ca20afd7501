"""Other tools' files, turned into tables. `scores.read_scores` is the one way in for scores."""

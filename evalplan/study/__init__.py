"""The stages of a study. This is the only code that knows the study folder."""

"""What is frozen: the schema, the lock, items, seeds, prompts, graders and templates."""

"""Values and files that every other part shares."""

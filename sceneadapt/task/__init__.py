"""The task, one label an image: its targets, its loss, what counts as right, and its metrics."""

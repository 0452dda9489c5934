"""Values that describe a model, its input, its training and its answers."""

"""How complex scenes are: from people, as in the paper, or from the images and a network."""

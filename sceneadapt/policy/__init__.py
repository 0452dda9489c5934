"""Which exit answers an image: the stopping rule, its calibration and the one chain loop."""

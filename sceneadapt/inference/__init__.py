"""Running a trained model without TensorFlow."""

"""Reading images and labelled sets."""

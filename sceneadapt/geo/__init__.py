"""Whole rasters: tiles, and the maps made from them."""

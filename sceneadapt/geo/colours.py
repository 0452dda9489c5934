"""The colours of a map's classes."""

import colorsys


def class_colours(count: int) -> list[str]:
    """Return a colour for each class number as `#rrggbb`, with neighbouring numbers far apart."""
    shades = ((0.45, 0.65), (0.7, 0.7), (0.3, 0.55))
    colours = (colorsys.hls_to_rgb(i * 0.618034 % 1, *shades[i % 3]) for i in range(count))
    return ["#" + bytes(round(255 * part) for part in colour).hex() for colour in colours]

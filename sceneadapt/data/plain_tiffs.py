"""TIFFs that are only pictures. GDAL takes longer to open a small one than to decode it."""

import io
import logging
import os

import numpy as np

TIFF_STARTS = (b"II", b"MM")
MOST_BYTES = 2**22  # With more, opening no longer matters.
_GEOSPATIAL = {33550, 33922, 34264, 34735, 42112, 42113, 50844}  # GeoTIFF's tags, and GDAL's.
_RGB, _UNCOMPRESSED_OR_DEFLATED = 2, (1, 8, 32946)

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # GDAL will name any damage.


def decode_plain_tiff(path: str, data: bytes) -> np.ndarray | None:
    """Return uint8 RGB, or None if the file is damaged or says anything more of its pixels.

    OpenCV is as fast, but it paints over a damaged strip.
    """
    import tifffile

    if any(os.path.exists(path + end) for end in (".aux.xml", ".msk")):
        return None
    try:
        with tifffile.TiffFile(io.BytesIO(data), is_ome=False) as file:
            page = file.pages.first
            plain = (
                (page.photometric, page.dtype, page.shape[2:]) == (_RGB, np.uint8, (3,))
                and page.axes == "YXS"
                and page.compression in _UNCOMPRESSED_OR_DEFLATED
                and page.size <= MOST_BYTES
                and not any(code in page.tags for code in _GEOSPATIAL)
                and len(file.pages) == 1  # A second may be a mask.
            )
            return page.asarray(maxworkers=1) if plain else None
    except Exception:  # tifffile lets out whatever its parsers and codecs raise.
        return None

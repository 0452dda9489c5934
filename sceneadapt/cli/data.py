"""`sceneadapt data`."""

import sceneadapt
from sceneadapt.cli import options


def data(data: options.Data, as_json: options.Json = False) -> None:
    """Show a data set's classes, sizes, bands, unreadable files and duplicates."""
    found = sceneadapt.describe_data(data)
    options.show(as_json, found.to_dict(), found)

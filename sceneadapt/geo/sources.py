"""Labelled scenes from either kind of data: files of their own, or shapes on imagery."""

from collections.abc import Mapping
from typing import Any

from sceneadapt.data.folders import Walk
from sceneadapt.data.scenes import Scene
from sceneadapt.data.sources import list_scenes
from sceneadapt.errors import SettingError
from sceneadapt.spec.inputs import InputSpec, PathLike


def list_labelled(
    data: PathLike,
    options: Mapping[str, Any],
    model: InputSpec | None = None,
    walk: Walk | None = None,
) -> list[Scene]:
    """List DATA, given a public function's `imagery`, `label_column`, `tile` and `any_scale`."""
    column, tile = options.get("label_column"), options.get("tile")
    if not options.get("imagery"):
        scenes = list_scenes(data, walk)
        if column or tile:
            raise SettingError("--label-column and --tile are for shapes. Give --imagery as well.")
        return scenes
    from sceneadapt.geo.imagery import open_imagery  # Folders of pictures need no GDAL.
    from sceneadapt.geo.labels import list_windows

    imagery = open_imagery(options["imagery"], besides=[data])
    return list_windows(data, imagery, column, tile, model, options.get("any_scale", False))

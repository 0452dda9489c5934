"""The map over its imagery, as one page that needs no network."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from sceneadapt.geo.areas import AreaRow, Estimate
from sceneadapt.geo.legend import Legend
from sceneadapt.reports.map_view import MapView
from sceneadapt.reports.pages import render
from sceneadapt.reports.pictures import as_data_uri


def write_map_page(
    path: Path,
    view: MapView,
    legend: Legend,
    areas: Sequence[AreaRow],
    estimates: Sequence[Estimate],
    facts: dict[str, object],
) -> None:
    """Write the page. `facts` are the `imagery`'s name, the `model`'s, the `tile` and `stride`."""
    coded = [np.dstack([at % 256, at // 256, sure.clip(0, 100)]) for at, sure in view.layers]
    mapped = {name: (share, area) for _, name, _, share, area in areas}
    corrected = {one.name: one for one in estimates if one.estimate or one.name in mapped}
    rows = [
        (name, legend.names.index(name), *mapped.get(name, (0, 0)), corrected.get(name))
        for name in mapped | corrected
    ]
    page = render(
        "map.html",
        title=path.stem,
        view=view,
        legend=legend,
        rows=rows,
        test_scenes=sum(one.test_scenes for one in estimates),
        picture=as_data_uri(view.picture),
        layers=[as_data_uri(one.astype("uint8"), ".png") for one in coded],
        **facts,
    )
    path.write_text(page, encoding="utf-8")

import cv2
import pytest

import sceneadapt


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    """Return a function from a tiny model's name to its SavedModel, exported once."""
    made = {}

    def get(name="adaptive-tiny"):
        if name not in made:
            base = tmp_path_factory.mktemp("serving") / "scenes"
            made[name] = sceneadapt.export(trained(name), base, progress=False)
        return made[name]

    return get


@pytest.fixture(scope="session")
def multispectral(scenes, geotiff, tmp_path_factory):
    """A model of bands 5, 3, 2 and 1 of synthetic 16-bit files with gaps, and some such files."""
    folder = tmp_path_factory.mktemp("multispectral")
    for path in sorted(scenes.glob("*/*"))[::3]:
        values = cv2.imread(str(path))[..., [2, 1, 0, 2, 1]].astype("uint16") * 20 + 100
        values[:4, :4] = 0
        geotiff(folder / "data" / path.parent.name / f"{path.stem}.tif", values, nodata=0)
    settings = {"model": "adaptive-tiny", "effort": "quick", "bands": (5, 3, 2, 1), "size": 24}
    classifier = sceneadapt.train(folder / "data", folder / "run", progress=False, **settings)
    return classifier, sorted(folder.glob("data/*/*"))[::10]

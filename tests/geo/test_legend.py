import pytest
from PIL import ImageColor

from sceneadapt.errors import SettingError
from sceneadapt.geo.legend import make_legend


def test_common_names_get_fitting_colours_that_later_classes_do_not_change():
    names = ["SeaLake", "River", "mixed_forest", "DenseResidential", "tennis court"]
    colours = make_legend(names, None).colours
    strongest = [max(zip(ImageColor.getrgb(one), "rgb", strict=True))[1] for one in colours[:4]]
    assert (strongest, len(set(colours))) == ([*"bbgr"], 6)
    assert make_legend([*names, "pond"], None).colours[:5] == colours[:5]


def test_a_table_sets_colours(tmp_path):
    (tmp_path / "c.csv").write_text("Class;Color\nRIVER;Navy\nfarm;FFAA00\nother;red")
    assert make_legend(["farm", "river"], tmp_path / "c.csv").colours[:2] == ("#ffaa00", "#000080")
    with pytest.raises(SettingError, match="colour of farm is 'blurple'"):
        make_legend(["farm", "river"], {"farm": "blurple"})

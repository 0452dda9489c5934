import io
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import rasterio
from PIL import Image

import sceneadapt


@pytest.mark.parametrize(("width", "south_up"), [(1200, False), (380, True)])
def test_the_page_shows_the_map_north_up_and_answers_a_click(
    page, run, scenes, geotiff, tmp_path, width, south_up
):
    water, town = (
        cv2.imread(str(scenes / f"{n}/{n}_0001.png"))[..., ::-1] for n in ("water", "town")
    )
    red = np.full_like(water, (200, 30, 30))
    values = np.vstack([np.hstack([water, red]), np.hstack([town, 0 * town])])
    where = {"transform": rasterio.Affine(2, 0, 500_000, 0, 2, 4_000_000)} if south_up else {}
    source = geotiff(tmp_path / "<b>in.tif", values[::-1] if south_up else values, **where)
    made = sceneadapt.map_scene(
        run, source, tmp_path / "m.tif", stride=32, colours={"town": "#fa0"}
    )
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(made.files["page"].as_uri())
    page.wait_for_function("document.querySelector('#scale span').textContent")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert "<b>in.tif" in page.inner_text("aside")

    frame = page.locator("canvas").bounding_box()
    step = min(frame["width"], frame["height"]) / 4
    x, y = frame["width"] / 2, frame["height"] / 2
    answers = []
    for down, across in ((-1, -1), (-1, 1), (1, -1), (1, 1)):
        page.mouse.click(x + across * step, y + down * step)
        answers.append(page.inner_text("#answer").split()[0])
    assert answers == ["water,", "Unknown:", "town,", "Not"]

    def colour_of_town():
        return Image.open(io.BytesIO(page.screenshot())).getpixel((x - step, y + step))[:3]

    page.locator("#opacity").fill("100")
    assert colour_of_town() == (255, 170, 0)
    entries = ElementTree.parse(made.files["style"]).iter("paletteEntry")
    assert {one.get("label"): one.get("color") for one in entries}["town"] == "#ffaa00"
    page.get_by_label("Confidence").check()
    assert colour_of_town() != (255, 170, 0)

    def metres_a_pixel():
        return (
            float(page.inner_text("#scale").split()[0])
            / page.locator("#bar").bounding_box()["width"]
        )

    page.get_by_label("Show the whole map").click()
    assert metres_a_pixel() == pytest.approx(32 / step, rel=0.01)
    page.get_by_label("Zoom in").click()
    assert metres_a_pixel() == pytest.approx(16 / step, rel=0.01)

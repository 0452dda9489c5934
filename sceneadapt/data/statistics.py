"""Learning a model's input from its training files: their size, bands, units, range and ground."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence

import numpy as np

from sceneadapt.data.bands import are_informative, choose_bands, find_colours, match_names
from sceneadapt.data.decoding import decode
from sceneadapt.data.mismatch import learn_band_means
from sceneadapt.data.nodata import HUGE
from sceneadapt.data.reader import AS_TRAINED, mark_missing
from sceneadapt.data.scenes import Scene
from sceneadapt.data.survey import Layout, Survey
from sceneadapt.data.units import convert_units, thinned
from sceneadapt.errors import DataError, SettingError, require_no_problems
from sceneadapt.parallel import in_parallel
from sceneadapt.spec.inputs import NO_GUESS, RGB, InputSpec
from sceneadapt.spec.recipe import Recipe

_STATISTICS_IMAGES = 1000
_PICTURE_IMAGES = 256  # Pictures keep the pretrained scaling, and need only their band means.
_PLACED_SHARE = 0.5  # Of the images, that must be georeferenced for their scale to be the set's.


def typical_side(found: Survey) -> int:
    """Return the median image's side in pixels."""
    return round(np.median([math.sqrt(one.height * one.width) for one in found.layouts.values()]))


def learn_input_spec(
    found: Survey,
    training: Sequence[Scene],
    size: int,
    recipe: Recipe,
    init: InputSpec | None = None,
) -> InputSpec:
    """Return the input of a model for these files, with each band's scaling from `training`.

    Args:
        found: The survey of all the files.
        training: The scenes that the model will learn from.
        size: The side of the model's input.
        recipe: Gives any `bands`, `nodata` and `ground_metres`.
        init: The input of a model that training starts from, whose bands it keeps.
    """
    layouts = Counter(found.layouts.values())
    count, dtype = _usual_kind(found)
    names, bands = _usual_names(layouts, count), recipe.bands
    if bands and max(bands) > count:
        raise SettingError(
            f"--bands is {','.join(map(str, bands))}, but the images have bands 1 to {count}."
        )
    colours = find_colours(names, count)
    if colours and count == 3 and dtype == "uint8":
        # Whatever the files' order, the model's is that of JPEGs and of arrays.
        names, bands, colours = RGB, bands and tuple(colours.index(b) + 1 for b in bands), None
    if init and not bands:
        bands = match_names(init.band_names, init.bands, names)
        bands = bands or (init.bands if init.source_bands == count else None)
    bands = bands or tuple(range(1, count + 1))
    # Three bands that the user lists are the colours that they want the stem to see.
    chosen = colours and set(colours) <= set(bands) and len(recipe.bands or ()) != 3
    input_spec = InputSpec(
        size=size,
        dtype=dtype,
        source_bands=count,
        band_names=names,
        bands=bands,
        colours=tuple(map(bands.index, colours)) if colours and chosen else None,
        mean=[0] * len(bands),
        deviation=[1] * len(bands),
        nodata=None if recipe.nodata == NO_GUESS else recipe.nodata,
        guess_margins=recipe.nodata is None,
        source_side=typical_side(found),
        centred=bool(training[0].window) and not training[0].multilabel,
        cover=recipe.cover,
        **_ground(found.scenes, recipe),
    )
    return _with_statistics(input_spec, training)


def _usual_kind(found: Survey) -> tuple[int, str]:
    """Return the number of bands and their type, or name the files that have another."""
    count, dtype = statistics.mode((one.bands, one.dtype) for one in found.layouts.values())
    require_no_problems(
        [
            f"{path} has {one.bands} bands of {one.dtype}, but most images have {count} of {dtype}."
            for path, one in found.layouts.items()
            if one.dtype != dtype or count not in (one.bands, one.stored)
        ]
    )
    return count, dtype


def _usual_names(layouts: Counter[Layout], count: int) -> tuple[str, ...]:
    """Return the commonest band names. Those such as dates count only if all files share them."""
    names: Counter[tuple[str, ...]] = Counter()
    for layout, files in layouts.items():
        names[layout.band_names[:count]] += files
    telling = [one for one, _ in names.most_common() if len(one) == count and are_informative(one)]
    if telling:
        return telling[0]
    return next(iter(names)) if len({frozenset(one) for one in names}) == 1 else ()


def _ground(scenes: Sequence[Scene], recipe: Recipe) -> dict[str, object]:
    sides = [scene.footprint.side for scene in scenes if scene.footprint]
    usual = len(sides) >= _PLACED_SHARE * len(scenes)
    if not (metres := recipe.ground_metres or (usual and statistics.median(sides))):
        return {}
    # The range takes in every file, so that the model refuses none of its own set.
    return {"ground_metres": metres, "ground_range": (min([metres, *sides]), max([metres, *sides]))}


def _with_statistics(input_spec: InputSpec, training: Sequence[Scene]) -> InputSpec:
    """Return an input with the units, scaling and band means of an even sample of the scenes."""
    pictures = input_spec.dtype == "uint8" and len(input_spec.bands) == 3
    sample = training[
        :: math.ceil(len(training) / (_PICTURE_IMAGES if pictures else _STATISTICS_IMAGES))
    ]

    def read(scene: Scene) -> tuple[np.ma.MaskedArray, tuple[tuple[float, float], ...], float]:
        decoded = decode(scene, input_spec.size)
        decoded = decoded.select(choose_bands(decoded, input_spec, AS_TRAINED))
        values: np.ma.MaskedArray = np.ma.array(
            thinned(mark_missing(decoded, input_spec, AS_TRAINED)), float
        )
        return values, decoded.units, (decoded.nodata or [HUGE])[0]

    parts, declared, marks = zip(*in_parallel(read, sample), strict=True)
    units = statistics.mode([one for one in declared if one] or [()])
    usual = [part for part, own in zip(parts, declared, strict=True) if own == units]
    level = float(np.mean([abs(part).mean() for part in usual if part.count()] or [1])) or 1
    if () in declared:  # Files that declare nothing have no offset, and stay as they are.
        units = tuple((scale, 0.0) for scale, _ in units)
    conversions = (
        convert_units(own, units, part, level) for part, own in zip(parts, declared, strict=True)
    )
    parts = tuple(way(part) if way else part for way, part in zip(conversions, parts, strict=True))
    values = np.ma.concatenate(parts).astype(float)
    if not values.count(axis=0).all():
        raise DataError("A band holds no data in the training images. Leave it out with --bands.")
    deviation = [one or 1.0 for one in values.std(axis=0).tolist()]
    learned = {"mean": values.mean(axis=0).tolist(), "deviation": deviation}
    if pictures:  # The pretrained weights know their scaling.
        places = np.argsort(input_spec.colours or (0, 1, 2))
        learned = {key: np.take(getattr(InputSpec(), key), places).tolist() for key in learned}
    if input_spec.dtype != "uint8":
        learned["value_range"] = [values.min(), values.max()]
    if not pictures and input_spec.guess_margins and abs(mark := statistics.mode(marks)) < HUGE:
        learned["nodata"] = mark
    means = np.ma.stack([part.mean(axis=0) for part in parts]).filled(values.mean(axis=0))
    band_means = learn_band_means(means, np.array(deviation))
    return InputSpec(**dict(input_spec) | learned | {"units": units, "band_means": band_means})

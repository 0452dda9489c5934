"""What a loaded model and a served one share: `stream` and `predict`."""

import abc
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

from pydantic import ValidationError

from sceneadapt.api.checks import checked
from sceneadapt.core import progress as bars
from sceneadapt.core.pixels import Reading
from sceneadapt.core.predictions import Predictions, joined
from sceneadapt.data.inputs import Images, list_images
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import SettingError, require_no_problems


class Answering(abc.ABC):
    """Anything that labels images."""

    @abc.abstractmethod
    def _answer(
        self,
        images: Iterable[Scene],
        reading: Reading,
        max_accuracy_drop: float | None,
        early_exit: bool | None,
    ) -> Iterator[Predictions]: ...

    @checked
    def stream(
        self,
        images: Images,
        *,
        max_accuracy_drop: float | None = None,
        early_exit: bool | None = None,
        bands: Sequence[int] | None = None,
        value_range: tuple[float, float] | None = None,
        nodata: float | str | None = None,
        any_scale: bool = False,
        progress: bool = False,
    ) -> Iterator[Predictions]:
        """Return the answers a chunk at a time, in order and in constant memory.

        An image that cannot be used is in its chunk's `failures`; it raises nothing.

        Args:
            images: A file, a folder, an RGB array `[height, width, bands]`, a batch of those
                arrays, or any iterable of these.
            max_accuracy_drop: The points of accuracy that early exits may be expected to cost.
            early_exit: False gives every image the fullest look.
            bands: Which of the images' bands to use, counted from 1.
            value_range: The values that match the ends of the range that the model learned on.
            progress: Show a bar on standard error.
        """
        listed = list_images(images)
        parts = self._answer(
            listed,
            make_reading(bands, value_range, nodata, any_scale),
            max_accuracy_drop,
            early_exit,
        )
        return (
            bars.counted("Predicting", len(listed) if isinstance(listed, Sized) else None, parts)
            if progress
            else parts
        )

    def predict(self, images: Images, *, skip_bad: bool = False, **options: Any) -> Predictions:
        """Return the answers for some images. `stream` lists the options.

        Raises:
            ImageError: Names every image that could not be used, after answering the rest: the
                error's `results` holds those answers. With `skip_bad` they are returned.
        """
        found = joined(list(self.stream(images, **options)))
        require_no_problems([] if skip_bad else list(found.failures.values()), found)
        return found


def make_reading(
    bands: Sequence[int] | None,
    value_range: tuple[float, float] | None,
    nodata: float | str | None = None,
    any_scale: bool = False,
) -> Reading:
    """Return the user's reading options, checked."""
    try:
        given = {"bands": bands, "value_range": value_range, "nodata": nodata}
        return Reading.model_validate(given | {"any_scale": any_scale})
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        example = {"bands": "4,3,2", "value_range": "0,3000", "nodata": "255, or none"}[name]
        raise SettingError(
            f"{name} is {given[name]!r}. Give it as, for example, {example}."
        ) from None

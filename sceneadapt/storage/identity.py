"""What makes two runs the same run: their settings and their images."""

import reprlib
from typing import Any

from sceneadapt.errors import listed
from sceneadapt.spec.inputs import Frozen
from sceneadapt.storage.migrations import FORMAT_VERSION


class Identity(Frozen):
    """The contents of `run.json`.

    Attributes:
        format_version: Of this file and of the checkpoints beside it.
        settings: All that decides the result, with each file replaced by a checksum.
        images: Each image's path, the digest of its pixels, its class and its split.
    """

    format_version: int = FORMAT_VERSION
    settings: dict[str, Any]
    images: list[tuple[str, int, str, str]]

    def without(self, setting: str) -> "Identity":
        """Return this identity with one setting left out, so that any value of it matches."""
        kept = {key: value for key, value in self.settings.items() if key != setting}
        return self.model_copy(update={"settings": kept})

    def changes_since(self, earlier: "Identity") -> list[str]:
        """Return a line for each way in which this differs from another."""
        if earlier.format_version > self.format_version:
            return ["a newer sceneadapt made it"]
        return self._changed_images(earlier) + [
            f"{key} was {reprlib.repr(was)} and is now {reprlib.repr(now)}"
            for key, was in earlier.settings.items()
            if (now := self.settings.get(key, was)) != was
        ]

    def _changed_images(self, earlier: "Identity") -> list[str]:
        if sorted(one[1:] for one in self.images) == sorted(one[1:] for one in earlier.images):
            return []  # Moving or renaming files changes no result.
        now, was = ({path: rest for path, *rest in one.images} for one in (self, earlier))
        both = now.keys() & was.keys()
        kinds = {"new": now.keys() - both, "gone": was.keys() - both}
        for index, kind in enumerate(("changed", "in another class")):
            kinds[kind] = {path for path in both if now[path][index] != was[path][index]}
        if not any(kinds.values()):  # Any of those may have dealt the splits anew.
            kinds["in another split"] = {path for path in both if now[path] != was[path]}
        return [
            f"images that are {kind}: {listed(sorted(paths), 3)}"
            for kind, paths in kinds.items()
            if paths
        ]

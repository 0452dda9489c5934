"""Tables that label images: `path,label[,split][,group]`, and the forms that people download."""

import functools
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from sceneadapt.data.band_files import band_of, join_band_files
from sceneadapt.data.folders import Walk, is_folder, is_image, list_folder
from sceneadapt.data.label_lists import (
    AS_FOUND,
    LIST_HEADINGS,
    Expected,
    ambiguous,
    label_heading,
    read_lists,
)
from sceneadapt.data.scenes import LABELLED_BY, MODEL, SPLITS, Scene, split_in, split_named
from sceneadapt.data.tables import NoHeaderError, Row, heading_key, path_from, read_table
from sceneadapt.errors import DataError, listed, warn
from sceneadapt.spec.inputs import PathLike
from sceneadapt.storage.remote import is_remote
from sceneadapt.task.targets import class_key

_LABELS = ("label", "class", "classname", "category", "labelname", "categoryname")
PATH_HEADINGS = (
    *("filepath", "imagepath", "url", "uri", "filename", "file", "image", "imagename", "imageid"),
    "id",
)
_ALIASES = {
    "path": PATH_HEADINGS,
    "label": (*_LABELS, *LIST_HEADINGS, "classid", "target"),
    LABELLED_BY: ("labeledby",),
    "split": ("subset", "partition", "set"),
}
_UNLABELLED = ("unlabeled", "unlabelled")  # Roboflow's column for images that have no class.
_MARKS = dict.fromkeys(("0", "0.0", "false", "no", ""), False) | dict.fromkeys(
    ("1", "1.0", "true", "yes"), True
)
_MANY_REPEATS = 10  # Images, and percent of them. Fewer in two classes are taken for slips.


def read_manifest(path: PathLike, expected: Expected = AS_FOUND) -> list[Scene]:
    """List the scenes of a table. Its paths count from its own folder."""
    try:
        optional = "split", "group", LABELLED_BY
        rows = read_table(path, ("path", "label"), optional, _ALIASES, may_be_empty=("label",))
        labels, multilabel = _listed(path, rows, expected)
    except NoHeaderError as error:
        rows, labels = _one_hot(path, error, expected)
        by_image = defaultdict(set)
        for row, names in zip(rows, labels, strict=True):
            by_image[row["path"]].update(names)
        multilabel = max(map(len, by_image.values())) > 1
        multilabel = multilabel if expected.multilabel is None else expected.multilabel
    scenes = []
    for row, names, file in zip(rows, labels, _locate(path, rows), strict=True):
        split = split_named(row["split"]) if row["split"] else ""
        if split is None:
            raise row.error(f"the split is {row['split']!r}. Use one of: {', '.join(SPLITS)}.")
        if row[LABELLED_BY].casefold() != MODEL:
            scene = Scene(file, "".join(names), split, row["group"])
            scenes.append(scene.with_labels(names) if multilabel else scene)
    warn_of_guesses(path, len(rows) - len(scenes))
    if unlabelled := [scene.path for scene in scenes if not (scene.label or multilabel)]:
        warn(
            f"{path} gives no class to {len(unlabelled):,} images, which are left out: "
            f"{listed(unlabelled, 3)}. To learn that they have none, pass --multilabel."
        )
    return _with_band_files([scene for scene in scenes if scene.label or multilabel])


def _listed(
    path: PathLike, rows: Sequence[Row], expected: Expected
) -> tuple[list[list[str]], bool]:
    """Return each row's labels, and whether an image may have any number of them."""
    cells, heading = _names(rows), rows[0].header.heading("label")
    pairs = {(row["path"], class_key(cell)) for row, cell in zip(rows, cells, strict=True)}
    by_image = Counter(file for file, _ in pairs)
    repeated = sum(count > 1 for count in by_image.values())
    if repeated and heading in LIST_HEADINGS and expected.multilabel is None:
        expected = expected._replace(multilabel=True)
    many = repeated >= _MANY_REPEATS * max(1, len(by_image) / 100)
    long = many or repeated > len(by_image) / 2
    lists = read_lists(path, heading, cells, expected, long)
    if lists is None and expected.multilabel is None and expected.asks:
        if many:
            raise ambiguous(path, f"{repeated:,} images have rows of different labels")
        if "" in cells and heading in LIST_HEADINGS:
            raise ambiguous(path, f"line {rows[cells.index('')].line} has no label")
    if lists is None and "" in cells:
        raise rows[cells.index("")].error("it has no label. Fill it in, or remove the row.")
    return lists or [[cell] for cell in cells], lists is not None


def warn_of_guesses(path: object, count: int) -> None:
    """Say that this many rows of a table are passed over, since no person has confirmed them."""
    if count:
        warn(
            f"Passing over {count:,} model-labelled rows of {path}. To train on one, confirm it in "
            f"the page that came with the table, or clear its {LABELLED_BY} cell."
        )


def manifest_rows(scenes: Sequence[Scene]) -> list[tuple[str, ...]]:
    """Return a manifest of the scenes that are in a split, with absolute paths and a header."""
    rows = [(s.absolute_path, s.label, s.split, s.group) for s in scenes if s.split in SPLITS]
    return [("path", label_heading(scenes), "split", "group"), *sorted(rows)]


def _names(rows: Sequence[Row]) -> list[str]:
    """Return each row's class, by name where the table has both names and numbers."""
    labels, header = [row["label"] for row in rows], rows[0].header
    for heading in (one for one in header.others if heading_key(one) in _LABELS):
        other = [row.other(heading) for row in rows]
        same_classes = (
            len(set(zip(labels, other, strict=True))) == len(set(labels)) == len(set(other))
        )
        if same_classes and all(other) and all(map(str.isdecimal, labels)):
            labels = other
        elif not same_classes and header.heading("label") != "label":
            raise DataError(
                f"{header.table}: two columns give the label. Call the right one `label`."
            )
    return labels


def _one_hot(
    path: PathLike, no_labels: NoHeaderError, expected: Expected
) -> tuple[list[Row], list[list[str]]]:
    """Read a table with a column of 0 and 1 for each class, or else raise `no_labels`."""
    try:
        rows = read_table(path, ("path",), ("split", "group"), _ALIASES)
    except DataError:
        raise no_labels from None
    columns = {
        heading: [_MARKS.get(row.other(heading).casefold()) for row in rows]
        for heading in rows[0].header.others
    }
    classes = {name: marks for name, marks in columns.items() if None not in marks}
    if len(classes) < 2:
        raise no_labels
    for name, marks in columns.items():
        if 0 < marks.count(None) < min(len(rows) / 10, marks.count(True)):
            row = rows[marks.index(None)]
            raise row.error(f"{name} is {row.other(name)!r}, but its other cells are 0 or 1.")
    classes = {name: marks for name, marks in classes.items() if name.casefold() not in _UNLABELLED}
    labels = [[name for name in classes if classes[name][i]] for i in range(len(rows))]
    if not any(labels):
        raise no_labels
    several = next((i for i, names in enumerate(labels) if len(names) > 1), None)
    if several is not None and expected.multilabel is False:
        raise rows[several].error(f"it has {listed(labels[several])}. Leave out --no-multilabel.")
    for name in (
        classes if several is not None and expected == AS_FOUND and len(classes) > 2 else ()
    ):
        if all(len(set(names) - {name}) == 1 for names in labels):
            raise DataError(
                f"{path} gives each image one class, but for the column {name}. Remove that if it "
                "is no label, or else pass --multilabel."
            )
    return rows, labels


def _locate(table: PathLike, rows: Sequence[Row]) -> list[str]:
    """Return each row's file. Competitions list bare names, without a folder or a suffix."""
    folder = os.path.dirname(table)
    names = [row["path"].replace("\\", "/") for row in rows]
    given = [path_from(table, row["path"]) for row in rows]
    if any(
        is_remote(one) or os.path.exists(one) or os.path.isabs(name)
        for one, name in zip(given, names, strict=True)
    ):
        return given
    found = defaultdict(list)
    for scene in Walk().scenes_below(folder or os.curdir):
        name = os.path.basename(scene.path)
        for key in {name, os.path.splitext(name)[0]}:
            found[key].append(scene.path)
    for place, (row, name) in enumerate(zip(rows, names, strict=True)):
        ending = "/" + os.path.dirname(name) if "/" in name else ""
        matches = [
            p for p in found[os.path.basename(name)] if Path(p).parent.as_posix().endswith(ending)
        ]
        if len(matches) > 1:
            split = split_in(row["split"] or Path(table).stem) or SPLITS[0]
            matches = [
                p
                for p in matches
                if split_in(os.path.relpath(os.path.dirname(p), Path(table).parent)) == split
            ] or matches
        if len(matches) > 1:
            raise row.error(
                f"{name} could be {listed(matches, 3)}. Give its path, or move one away."
            )
        given[place] = matches[0] if matches else given[place]
    return given


def _with_band_files(scenes: Sequence[Scene]) -> list[Scene]:
    """Join the rows that each name a band of a scene, and fill in those that name it whole."""

    @functools.cache
    def stacks(folder: str) -> dict[str, Scene]:
        files = list_folder(folder)[1] if is_folder(folder) else []
        found = join_band_files(list(filter(is_image, files)))
        return {key: one for one in found if one.band_files for key in (one.path, *one.band_files)}

    listed_paths, joined = {scene.path for scene in scenes}, []
    for scene in scenes:
        path, stack = scene.path.rstrip("/"), None
        if band_of(path) or "*" in path:
            stack = stacks(os.path.dirname(path) or os.curdir).get(path)
            if stack and band_of(path):  # The table may list only some of the bands.
                stack = join_band_files([one for one in stack.band_files if one in listed_paths])[0]
        elif os.path.isdir(path):
            stack = stacks(path).get(path)
        joined.append(
            replace(scene, path=stack.path, band_files=stack.band_files) if stack else scene
        )
    return joined

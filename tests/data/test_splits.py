from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sceneadapt.data import splits as splitting
from sceneadapt.data.copies import number_copies
from sceneadapt.data.ground import Footprint
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import DataError, SceneAdaptWarning

SCENES = [Scene(f"{i}.png", "a" if i < 100 else "b", digest=i + 1) for i in range(110)]


def complete_splits(scenes, *arguments):
    return splitting.complete_splits(scenes, number_copies(scenes), *arguments)


def counts(scenes):
    return Counter((scene.label, scene.split) for scene in scenes)


def test_each_class_is_split_in_the_shares_asked_for():
    assert counts(complete_splits(SCENES, (3, 1, 1), 0)) == {
        **{("a", "train"): 60, ("a", "validation"): 20, ("a", "test"): 20},
        **{("b", "train"): 6, ("b", "validation"): 2, ("b", "test"): 2},
    }


def test_the_seed_decides_the_split_and_the_order_does_not():
    first = complete_splits(SCENES, (3, 1, 1), 0)
    assert complete_splits(SCENES[::-1], (3, 1, 1), 0)[::-1] == first
    assert complete_splits(SCENES, (3, 1, 1), 1) != first


def test_validation_comes_out_of_training_and_never_out_of_test():
    scenes = [replace(s, split="test" if i % 5 == 0 else "train") for i, s in enumerate(SCENES)]
    split = complete_splits(scenes, (3, 1, 1), 0)
    assert [s.split == "test" for s in split] == [s.split == "test" for s in scenes]
    assert counts(split)["a", "validation"] == 20


@given(
    st.lists(
        st.tuples(st.sampled_from("abc"), st.integers(1, 40), st.sampled_from(["", "", *"uvwxyz"])),
        min_size=1,
        max_size=60,
    )
)
def test_copies_and_groups_never_straddle_a_split(rows):
    scenes = [
        Scene(str(i), label, "", group, digest) for i, (label, digest, group) in enumerate(rows)
    ]
    splits = {}
    for scene in complete_splits(scenes, (3, 1, 1), 0):
        for key in filter(None, (scene.digest, scene.group)):
            assert splits.setdefault(key, scene.split) == scene.split != ""


def test_a_group_that_the_user_put_in_two_splits_is_refused():
    scenes = [Scene("1", "a", "train", "paris", 1), Scene("2", "a", "test", "paris", 2)]
    with pytest.raises(DataError, match="'paris' has scenes in both"):
        complete_splits(scenes, (3, 1, 1), 0)


@pytest.mark.parametrize("seed", range(5))
def test_blank_tiles_tie_no_groups_and_a_rare_class_reaches_training(seed):
    scenes = [
        Scene(f"{g}/{i}", "a", "", f"g{g}", 10 * g + i + 2) for g in range(10) for i in range(9)
    ]
    scenes += [Scene(f"{g}/blank", "a", "", f"g{g}", 1, blank=True) for g in range(10)]
    scenes[0] = replace(scenes[0], label="rare")
    split = complete_splits(scenes, (3, 1, 1), seed)
    assert Counter(scene.split for scene in split) == {"train": 60, "validation": 20, "test": 20}
    assert split[0].split == "train"


@pytest.mark.parametrize("step", [100, 50])
def test_georeferenced_chips_are_split_by_block_and_share_no_ground(step):
    corners = np.mgrid[:40, :40].reshape(2, -1).T * step
    scenes = [
        Scene(
            str(i),
            "ab"[i % 2],
            digest=i,
            footprint=Footprint((x, y, 0), 100, "", (x, y, x + 100, y + 100)),
        )
        for i, (x, y) in enumerate(corners.tolist())
    ]
    splits = np.array([scene.split for scene in complete_splits(scenes, (3, 1, 1), 0)])
    gaps = abs(corners[splits == "test", None] - corners[splits == "train"]).max(axis=2).min(axis=1)
    assert gaps.min() >= 100
    assert np.mean(gaps > 100) > 0.4  # Chip by chip, every test chip would touch a training one.
    assert 0.12 < np.mean(splits == "test") < 0.28
    assert ("buffer" in splits) == (step < 100)


def test_three_groups_fill_three_splits_and_two_say_why_they_cannot():
    rows = [("x", "a")] * 9 + [("y", "a"), ("y", "b")] * 2 + [("z", "b")]
    rows += [("w", "a"), ("w", "b")]
    scenes = [Scene(str(i), label, "", group, i) for i, (group, label) in enumerate(rows)]
    assert len({scene.split for scene in complete_splits(scenes, (3, 1, 1), 0)}) == 3
    with pytest.warns(SceneAdaptWarning, match="no test split.*only 2"):
        complete_splits([s for s in scenes if s.group in "yw"], (3, 1, 1), 0)


def test_folds_are_even_keep_groups_together_and_leave_each_class_something_to_learn():
    scenes = [replace(s, group=str(i // 2)) for i, s in enumerate(SCENES)]
    scenes.append(Scene("only.png", "c", digest=999))
    folds = splitting.deal_folds(scenes, number_copies(scenes), [True] * 111, 5, 0)
    assert Counter(folds) == {**dict.fromkeys(range(5), 22), -1: 1}
    assert folds[:110:2] == folds[1::2]
    assert sorted(folds[100:110:2]) == [0, 1, 2, 3, 4]

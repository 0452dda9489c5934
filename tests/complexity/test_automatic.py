import csv
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import spearmanr

import sceneadapt
from sceneadapt.complexity.automatic import variety
from sceneadapt.data.groups import read_groups
from sceneadapt.errors import DataError
from sceneadapt.spec.plan import settle_model
from sceneadapt.spec.recipe import make_recipe
from sceneadapt.task.targets import class_key

PIPELINES = Path(__file__).parents[2] / "pipelines"


def test_a_routed_model_groups_its_classes_from_the_training_split_alone(fetch, scenes, tmp_path):
    fetch("adaptive")
    found = sceneadapt.train(scenes, tmp_path, model="routed-tiny", effort="quick", progress=False)
    assert "water" in found.spec.exits[0].classes
    assert "town" in found.spec.exits[2].classes
    assert read_groups(tmp_path / "complexity/groups.csv", found.classes) == {
        exit.name: list(exit.classes) for exit in found.spec.exits
    }
    assert (tmp_path / "complexity/images.csv").read_text().count("\n") == 1 + 216


def test_variety_counts_the_kinds_of_cell_and_not_the_cells():
    kinds = np.eye(5)[[[0, 0, 0, 0], [0, 1, 0, 1], [0, 1, 2, 3]]] * [[1], [2], [3], [4]]
    np.testing.assert_allclose(variety(kinds.reshape(3, 2, 2, 5)), [1, 2, 4])


def test_automatic_scores_order_the_paper_s_levels_on_aid22(fetch, real_data, tmp_path):
    fetch("adaptive")
    subprocess.run(
        [sys.executable, PIPELINES / "aid22.py", real_data / "aid150", tmp_path / "aid22.csv"],
        check=True,
    )
    with (tmp_path / "aid22.csv").open() as file, (PIPELINES / "aid22_groups.csv").open() as groups:
        rows = list(csv.DictReader(file))
        levels = {
            row["class"]: ["low", "middle", "high"].index(row["level"])
            for row in csv.DictReader(groups)
        }
    assert Counter(row["split"] for row in rows if row["label"] == "Beach") == {
        "train": 216,
        "validation": 72,
        "test": 72,
    }
    found = sceneadapt.score_complexity(tmp_path / "aid22.csv", progress=False).classes
    assert len(found) == 22
    assert (
        spearmanr(
            [one["score"] for one in found.values()], [levels[class_key(name)] for name in found]
        )[0]
        >= 0.88
    )


@pytest.mark.parametrize(
    ("recipe", "model"),
    [
        ("scene_complexity", "vgg16-star-d"),
        ("scene_complexity", "googlenet"),
        ("mobilenet_nwpu45", "vgg9"),
    ],
)
def test_the_papers_recipes_are_valid_and_train_from_scratch(recipe, model):
    assert (
        settle_model(make_recipe(PIPELINES / f"{recipe}.yaml", model=model), None).pretrained
        is False
    )


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,low\nb,hard", "line 3: the level is 'hard'"),
        ("a,low\nA,high", "line 3: A already has"),
        ("a,low", "no level for b"),
    ],
)
def test_a_bad_grouping_gets_its_cause(tmp_path, rows, message):
    (tmp_path / "g.csv").write_text(f"class,level\n{rows}")
    with pytest.raises(DataError, match=message):
        read_groups(tmp_path / "g.csv", ["a", "b"])

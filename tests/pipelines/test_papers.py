import csv
import re
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

import sceneadapt
from sceneadapt.data import synthetic
from sceneadapt.training.train_step import Trainer

PIPELINES = Path(__file__).parents[2] / "pipelines"


@pytest.fixture(scope="module")
def aid(tmp_path_factory):
    """Synthetic scenes under AID-22's class names, five a class."""
    folder, random = tmp_path_factory.mktemp("aid"), np.random.default_rng(0)
    with (PIPELINES / "aid22_groups.csv").open() as file:
        for number, row in enumerate(csv.DictReader(file)):
            (folder / row["class"].title()).mkdir()
            for copy in range(5):
                scene = synthetic.draw(list(synthetic.SCENES)[number % 6], random, 32)
                cv2.imwrite(str(folder / row["class"].title() / f"{copy}.png"), scene)
    return folder


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("papers")


@pytest.fixture
def pipeline(monkeypatch, capsys):
    """Return a function that runs a pipeline's script and returns what it printed."""
    monkeypatch.syspath_prepend(PIPELINES)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(PIPELINES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "published", "claims", "figures"),
    [
        ("scale", "83.29", 6, 3),
        ("depth", "94.91", 9, 3),
        ("adaptive", "95.80", 10, 1),
        ("attention", "91.82", 3, 7),
    ],
)
def test_each_pipeline_writes_its_page(
    name, published, claims, figures, pipeline, aid, scenes, out, fetch
):
    if name == "adaptive":
        fetch("adaptive")
    data = [aid, scenes] if name == "attention" else [aid]
    printed = pipeline(name, *data, "--budget", "smoke", "--out", out)
    page = (out / "smoke" / name / "results.md").read_text()
    assert page in printed
    assert f"| {published} |" in page
    assert len(re.findall(r"\| cannot be told \|", page)) == claims
    assert "| did not learn |" in page  # In four steps.
    pictures = re.findall(r"\]\((.*\.png)\)", page)
    assert len(pictures) == figures
    assert all(cv2.imread(str(out / "smoke" / name / one)).std() > 5 for one in pictures)


@pytest.mark.slow
def test_a_stopped_pipeline_repeats_no_finished_model(pipeline, scenes, out, monkeypatch):
    steps, step = [], Trainer.step

    def counted(*arguments):
        steps.append(None)
        if len(steps) == 9:  # The first step of the third model.
            raise KeyboardInterrupt
        return step(*arguments)

    monkeypatch.setattr(Trainer, "step", counted)
    arguments = "lightweight", scenes, "--budget", "smoke", "--out", out
    with pytest.raises(SystemExit, match="130"):
        pipeline(*arguments)
    printed = pipeline(*arguments)
    assert len(steps) == 5 * 4 + 1
    scored = sceneadapt.evaluate(out / "smoke/runs/mobilenet_nwpu45/vgg9", scenes, progress=False)
    assert f"| VGG9 | {100 * scored.accuracy:.1f} (" in printed
    assert "| MobileNetV1, published | 91.16 |" in printed


def test_the_paper_budget_has_the_published_schedules(pipeline, aid, tmp_path):
    dry = "--budget", "paper", "--dry-run", "--out", tmp_path
    printed = pipeline("adaptive", aid, *dry)
    grid = "sgd at 0.1 to 1e-06, 0.01 to 1e-07, 0.001 to 1e-08, 0.0001 to 1e-09"
    assert len(re.findall(rf" schedule: 300,000 steps .* 30 validations, {grid}", printed)) == 6
    assert printed.count("router_schedule: 100,000 steps of 64") == 4
    printed = pipeline("lightweight", aid, *dry)
    assert printed.count("at 224 px") == 5
    assert printed.count("of 16 (60 epochs), 60 validations, adamw at 0.0002 to 0.0002") == 5
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("wins", "losses", "verdict"),
    [(30, 10, "held"), (10, 30, "failed"), (22, 18, "cannot be told")],
)
def test_a_claim_is_decided_only_by_an_interval_on_one_side(wins, losses, verdict, pipeline):
    import claims

    def model(right):
        test = SimpleNamespace(right=right, predictions=SimpleNamespace(paths=[]))
        return SimpleNamespace(name="", test=test)

    rows = np.arange(400)
    claim = claims.beats(model(rows < wins), model((rows >= wins) & (rows < wins + losses)), "")
    found, low, high = map(float, re.findall(r"[+-][\d.]+", claim.measured))
    assert (claim.verdict, found) == (verdict, (wins - losses) / 4)
    # The normal approximation for paired proportions.
    half = 196 * np.sqrt(wins + losses - (wins - losses) ** 2 / 400) / 400
    assert (low, high) == pytest.approx((found - half, found + half), abs=0.4)


@pytest.mark.parametrize("recipe", sorted(PIPELINES.glob("*.yaml")), ids=lambda path: path.name)
def test_every_recipe_makes_a_plan(recipe, aid):
    plan = sceneadapt.plan_training(
        aid,
        recipe=recipe,
        model="vgg16-star-d",
        progress=False,
        groups=PIPELINES / "aid22_groups.csv",
    )
    assert plan["schedule"]["steps"] > 0

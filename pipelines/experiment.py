"""What every pipeline shares: its options, its budgets, and training each model once."""

import argparse
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from aid22 import GROUPS, class_levels, write_aid22

import sceneadapt

SCENE_COMPLEXITY, MOBILENET = "scene_complexity", "mobilenet_nwpu45"
LEVELS = ("low", "middle", "high")
_SMOKE = {
    "width": 0.06,
    "steps": 4,
    "validate_every": 2,
    "router": {"model": "lenet", "batch_norm": True, "steps": 2},
}


@dataclass(frozen=True)
class Trained:
    """A model, its name in the tables, its data, and its scores on that data's test split."""

    name: str
    classifier: sceneadapt.Classifier
    data: Path
    test: sceneadapt.Evaluation

    def train_accuracy(self) -> float:
        """Return its accuracy on the images that it learned from."""
        return sceneadapt.evaluate(self.classifier, self.data, split="train").accuracy

    def levels(self) -> np.ndarray:
        """Return the complexity level of each of its classes, which must be AID-22's."""
        known = class_levels()
        names = ("".join(filter(str.isalpha, name.casefold())) for name in self.classifier.classes)
        return np.array([known[name] for name in names])


@dataclass(frozen=True)
class Request:
    """A model to train: its data, its run's name, and the arguments of `sceneadapt.train`."""

    data: Path
    run: str
    settings: Mapping[str, Any]


class Experiment:
    """One command's options."""

    def __init__(self, options: argparse.Namespace, scratch: Path) -> None:
        self.options, self._scratch = options, scratch
        self.budget: str = options.budget
        self.out: Path = options.out / (self.budget + f"-{options.seed}" * bool(options.seed))

    def aid22(self) -> Path:
        """Return a manifest of AID-22, drawn from the folder of AID."""
        if not (manifest := self._scratch / "aid22.csv").exists():
            write_aid22(self.options.data, manifest, self.options.seed)
        return manifest

    def request(self, data: Path, protocol: str, model: str, run: str = "", **own: Any) -> Request:
        """Return a model under a paper's protocol at this budget, with some settings of its own."""
        suffix = "" if self.budget == "paper" else "_cpu"
        recipe = Path(__file__).with_name(f"{protocol}{suffix}.yaml")
        smoke = _SMOKE if self.budget == "smoke" else {}
        settings = {"recipe": recipe, "model": model} | smoke | own
        return Request(data, f"{protocol}/{run or model}", settings)

    def train(self, name: str, request: Request) -> Trained:
        """Return a model trained and scored. A finished run is reused and a stopped one resumed."""
        classifier = sceneadapt.train(
            request.data,
            self.out / "runs" / request.run,
            reuse=True,
            seed=self.options.seed,
            device=self.options.device,
            **request.settings,
        )
        return Trained(
            name, classifier, request.data, sceneadapt.evaluate(classifier, request.data)
        )

    def on_aid22(self, models: Mapping[str, Sequence[Any]]) -> dict[str, Request]:
        """Return some models under the scene complexity paper's protocol, given rows that start
        with each one's name in the catalog."""
        data = self.aid22()
        return {
            name: self.request(
                data, SCENE_COMPLEXITY, model, groups=GROUPS if "16-star" in model else None
            )
            for name, (model, *_) in models.items()
        }

    def describe(self, name: str, request: Request) -> str:
        """Return a model's schedule in words, having trained nothing."""
        plan = sceneadapt.plan_training(
            request.data, seed=self.options.seed, progress=False, **request.settings
        )
        recipe = plan["recipe"]
        lines = [f"{name}: {recipe['model']} at {recipe['size']} px, images {plan['images']}"]
        for part, own in (("schedule", recipe), ("router_schedule", recipe.get("router"))):
            if schedule := plan[part]:
                rates = (f"{one[0]:.3g} to {one[-1]:.3g}" for one in schedule["learning_rates"])
                lines.append(
                    f"  {part}: {schedule['steps']:,} steps of {own['batch_size']} "
                    f"({schedule['epochs']:.0f} epochs), {schedule['validations']} validations, "
                    f"{own['optimizer']} at {', '.join(rates)}"
                )
        return "\n".join(lines)


def main(
    about: str | None,
    requests: Callable[[Experiment], Mapping[str, Request]],
    report: Callable[[Experiment, Mapping[str, Trained]], Path],
    more_data: Mapping[str, str] | None = None,
) -> None:
    """Run a pipeline: train the models that it requests, and print the page that it reports."""
    parser = argparse.ArgumentParser(
        description=about, formatter_class=argparse.RawTextHelpFormatter
    )
    for name, meaning in {"data": "a folder of class folders", **(more_data or {})}.items():
        parser.add_argument(name, type=Path, help=meaning)
    parser.add_argument("--budget", choices=("paper", "cpu", "smoke"), default="cpu")
    parser.add_argument("--out", type=Path, default=Path("runs/papers"), help="shared by all five")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", choices=("cpu", "gpu"), default="cpu")
    parser.add_argument("--dry-run", action="store_true", help="print the schedules and stop")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            experiment = Experiment(options, Path(scratch))
            wanted = requests(experiment).items()
            if options.dry_run:
                print(*(experiment.describe(name, one) for name, one in wanted), sep="\n")
                return
            page = report(experiment, {name: experiment.train(name, one) for name, one in wanted})
        print(page.read_text(encoding="utf-8"), f"Written to {page.parent}", sep="\n")
    except sceneadapt.SceneAdaptError as error:
        parser.exit(2, f"Error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130)

"""`sceneadapt train`."""

import shlex
from typing import Annotated

import yaml
from typer import Option

import sceneadapt
from sceneadapt.cli import options
from sceneadapt.redaction import redacted


def train(
    data: options.Sources,
    out: Annotated[str, Option(metavar="RUN", help="The run folder to make.")],
    imagery: options.Imagery = None,
    label_column: options.LabelColumn = None,
    tile: options.Tile = None,
    multilabel: options.Multilabel = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="See `sceneadapt models`.  [default: adaptive]")
    ] = None,
    effort: Annotated[
        str | None,
        Option(
            metavar="quick|standard|best", help="quick fits only the heads.  [default: standard]"
        ),
    ] = None,
    recipe: Annotated[str | None, Option(metavar="FILE", help="A YAML file of settings.")] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Decides the split and all else.  [default: 0]")
    ] = None,
    init: Annotated[str | None, Option(metavar="MODEL", help="Start from a trained model.")] = None,
    groups: Annotated[
        str | None, Option(metavar="FILE", help="For a routed model, a CSV file of class,level.")
    ] = None,
    bands: options.Bands = None,
    nodata: options.Nodata = None,
    size: Annotated[
        int | None, Option(metavar="PIXELS", help="The input size.  [default: from the data]")
    ] = None,
    epochs: Annotated[int | None, Option(metavar="N", help="[default: from the data]")] = None,
    weights: options.Weights = None,
    no_pretrained: Annotated[
        bool, Option("--no-pretrained", help="Start from random weights.")
    ] = False,
    max_accuracy_drop: options.Budget = None,
    no_early_exit: options.NoEarlyExit = False,
    max_unknown: options.MaxUnknown = None,
    device: options.Device = "cpu",
    overwrite: options.Overwrite = False,
    reuse: Annotated[
        bool, Option("--reuse", help="Accept a finished run of the same data and settings.")
    ] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the plan, and train nothing.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Train a model on labelled scenes. If it is stopped, the same command carries on."""
    max_accuracy_drop = 0 if no_early_exit else max_accuracy_drop
    settings = options.options_for(sceneadapt.train, locals())
    if dry_run:
        del settings["overwrite"], settings["reuse"], settings["device"]
        plan = sceneadapt.plan_training(data, **settings)
        options.show(as_json, plan, yaml.safe_dump(plan, sort_keys=False, default_flow_style=None))
        return
    classifier = sceneadapt.train(data, out, **settings)
    then = ["sceneadapt", "evaluate", out, *data, *(f"--imagery={one}" for one in imagery or ())]
    then += [f"--label-column={label_column}"] * bool(label_column)
    facts = {"run": out, "model": classifier.spec.name, "classes": classifier.classes}
    options.show(
        as_json,
        facts | classifier.provenance,
        f"Trained {out}. Next: {shlex.join(map(redacted, then))}",
    )

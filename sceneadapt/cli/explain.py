"""`sceneadapt explain`."""

from collections import Counter
from typing import Annotated

from typer import Option

import sceneadapt
from sceneadapt.cli import options


def explain(
    model: options.Model,
    files: options.Files,
    out: Annotated[str, Option(metavar="DIR", help="A new folder for overlays and raw maps.")],
    method: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="cam, grad-cam, grad-cam++ or score-cam.  [default: the best valid]",
        ),
    ] = None,
    exit: Annotated[
        str | None, Option(metavar="NAME", help="[default: the exit that answered]")
    ] = None,
    top: Annotated[
        int, Option(metavar="N", help="Also show the N likeliest classes side by side.")
    ] = 1,
    occlude: Annotated[
        bool, Option("--occlude", help="Show what changes as regions are hidden.")
    ] = False,
    faithfulness: Annotated[
        bool, Option("--faithfulness", help="Measure how far the maps can be trusted.")
    ] = False,
    max_accuracy_drop: options.Budget = None,
    no_early_exit: options.NoEarlyExit = False,
    max_unknown: options.MaxUnknown = None,
    bands: options.Bands = None,
    value_range: options.ValueRange = None,
    nodata: options.Nodata = None,
    any_scale: options.AnyScale = False,
    device: options.Device = "cpu",
    as_json: options.Json = False,
) -> None:
    """Show where the model looked, as attention maps over the images."""
    shared = options.options_for(sceneadapt.faithfulness, locals())
    found = sceneadapt.explain(model, files, out, top=top, occlude=occlude, **shared)
    sources = Counter(f"{one.method} at {one.source}" for one in found)
    unknown = sum(one.status == "unknown" for one in found)
    facts = {"out": out, "images": len(found), "unknown": unknown, "sources": sources}
    lines = [
        f"Wrote {len(found):,} maps to {out}",
        *(f"  {n:,} by {source}" for source, n in sources.items()),
    ]
    if unknown:
        lines.append(f"{unknown:,} images are unknown, and their maps are of the nearest class")
    if faithfulness:
        facts["faithfulness"] = falls = sceneadapt.faithfulness(model, files, **shared)
        lines.append(
            f"Confidence falls by {falls['hottest']:.3f} without the hottest fifth of a map, "
            f"and by {falls['random']:.3f} without a random fifth"
        )
    options.show(as_json, facts, "\n".join(lines))

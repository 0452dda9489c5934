"""`sceneadapt models`."""

import sceneadapt
from sceneadapt.cli import options
from sceneadapt.text import table


def models(as_json: options.Json = False) -> None:
    """List the models, with their size and cost at 224 px."""
    found = sceneadapt.list_models()
    rows = [
        (
            name,
            f"{one['parameters'] / 1e6:7.1f} M",
            f"{one['multiply_adds'] / 1e6:8,.0f} M",
            "yes" if one["pretrained"] else "no",
            one["description"],
        )
        for name, one in found.items()
    ]
    text = table(("model", "parameters", "multiply-adds", "pretrained", "description"), rows)
    note = (
        "At 224 px and 45 classes (6, 9 and 7 for VGG-16*), through every exit, without a router."
    )
    keys = ("description", "parameters", "multiply_adds", "pretrained")
    facts = {key: {name: one[key] for name, one in found.items()} for key in keys}
    options.show(as_json, {"models": facts.pop("description"), **facts}, f"{text}\n\n{note}")

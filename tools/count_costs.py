"""Count every model's costs again, for `sceneadapt models` to list without building them.

python tools/count_costs.py
"""

import json
from pathlib import Path

from sceneadapt.models.costs import listed_costs
from sceneadapt.spec.catalog import MODELS

if __name__ == "__main__":
    lines = [f" {json.dumps(name)}: {json.dumps(listed_costs(name))}" for name in MODELS]
    target = Path(__file__).parents[1] / "sceneadapt" / "spec" / "costs.json"
    target.write_text("{\n" + ",\n".join(lines) + "\n}\n")

"""Print the lower bounds in setup.cfg as exact requirements, for CI to test against."""

import configparser
from pathlib import Path

if __name__ == "__main__":
    config = configparser.ConfigParser()
    config.read(Path(__file__).parents[1] / "setup.cfg")
    bounds = config["options"]["install_requires"] + config["options.extras_require"]["test"]
    print(bounds.replace(">=", "=="))

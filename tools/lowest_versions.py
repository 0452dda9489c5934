"""Print the lower bounds of the requirements as exact requirements, for CI to test against."""

import configparser
from pathlib import Path

if __name__ == "__main__":
    config = configparser.ConfigParser()
    config.read(Path(__file__).parents[1] / "setup.cfg")
    files = sorted((Path(__file__).parents[1] / "requirements").glob("*.txt"))
    bounds = "".join(file.read_text() for file in files) + config["options.extras_require"]["test"]
    print(bounds.replace(">=", "=="))

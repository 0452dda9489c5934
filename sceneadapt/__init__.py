"""Scene recognition for aerial and satellite images that looks only as closely as each needs.

The public names load on first use, so importing the package costs nothing.
"""

import importlib.util
from typing import TYPE_CHECKING, Any

from sceneadapt.frameworks import ask_for_onednn

__version__ = "0.2.0"
ask_for_onednn()

if TYPE_CHECKING:
    from sceneadapt.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    is_public = name == "__all__" or not (
        name[0] == "_" or importlib.util.find_spec(f"{__name__}.{name}")
    )
    api = importlib.import_module("sceneadapt.api") if is_public else None
    if api and (name == "__all__" or name in api.__all__):
        return getattr(api, name)
    raise AttributeError(f"module 'sceneadapt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]

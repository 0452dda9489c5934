"""Scene recognition for aerial and satellite images that looks only as closely as each needs.

The public names load on first use, so importing the package costs nothing.
"""

import importlib
from typing import TYPE_CHECKING, Any

from sceneadapt.core.frameworks import ask_for_onednn
from sceneadapt.core.version import VERSION

__version__ = VERSION
ask_for_onednn()

if TYPE_CHECKING:
    from sceneadapt.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    api = importlib.import_module("sceneadapt.api") if name == "__all__" or name[0] != "_" else None
    if api and (name == "__all__" or name in api.__all__):
        return getattr(api, name)
    raise AttributeError(f"module 'sceneadapt' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__getattr__("__all__"), "__version__"]

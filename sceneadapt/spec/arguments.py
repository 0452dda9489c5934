"""The arguments of public functions: checking their types, and passing options on."""

import difflib
import functools
import inspect
import reprlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

import numpy as np
from pydantic import ConfigDict, TypeAdapter, ValidationError

from sceneadapt.errors import SettingError

Function = TypeVar("Function", bound=Callable[..., Any])


def checked(function: Function) -> Function:
    """Make a function check its arguments against its annotations, other than quoted ones."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        try:
            bound = signature.bind(*arguments, **keywords)
        except TypeError as error:
            unknown = next((name for name in keywords if name not in signature.parameters), "")
            close = difflib.get_close_matches(unknown, signature.parameters, 1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise SettingError(f"{function.__name__}: {error}.{hint}") from None
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if value is parameter.default or parameter.annotation in (parameter.empty, Any):
                continue
            if (
                not isinstance(parameter.annotation, str)
                and parameter.kind != parameter.VAR_KEYWORD
            ):
                bound.arguments[name] = _validated(name, value, parameter.annotation)
        try:
            return function(*bound.args, **bound.kwargs)
        except ModuleNotFoundError as error:
            raise SettingError(
                f"This needs {error.name}, which the small install leaves out. In sceneadapt's "
                "folder, run: pip install ."
            ) from error

    return cast(Function, call)


def passed_on(arguments: Mapping[str, Any], function: Callable[..., Any]) -> dict[str, Any]:
    """Return those of a caller's `locals()` that `function` takes as keyword-only options."""
    options = inspect.unwrap(function).__kwdefaults__
    return {name: arguments[name] for name in options if name in arguments}


@functools.cache
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))


def _validated(name: str, value: Any, annotation: Any) -> Any:
    plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    try:
        return _adapter(annotation).validate_python(plain)
    except ValidationError as error:
        reason = error.errors()[0]["msg"]
        raise SettingError(f"{name} is {reprlib.repr(value)}. {reason}.") from None

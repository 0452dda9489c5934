"""Using a model that TF Serving runs: `connect`."""

from collections.abc import Iterable, Iterator

from sceneadapt.api.answering import Answering
from sceneadapt.api.checks import checked
from sceneadapt.core.pixels import Reading
from sceneadapt.core.predictions import Predictions
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import SettingError


class Client(Answering):
    """A served model, as `connect` returns it. Threads may share one."""

    def __init__(self, address: str, timeout: float) -> None:
        from sceneadapt.inference.rest import Server  # Local predictions need no HTTP modules.

        self._server = Server(address, timeout)

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names of the version that is being served now."""
        return self._server.spec().classes

    def _answer(
        self,
        images: Iterable[Scene],
        reading: Reading,
        max_accuracy_drop: float | None,
        early_exit: bool | None,
    ) -> Iterator[Predictions]:
        if max_accuracy_drop is not None or early_exit is False:
            raise SettingError(
                "A served model's budget is fixed. Give --max-accuracy-drop or --no-early-exit to "
                "`sceneadapt export` instead."
            )
        return self._server.stream(images, reading)

    def __repr__(self) -> str:
        return f"<Client of {self._server.address}>"


@checked
def connect(address: str, *, timeout: float = 60) -> Client:
    """Return a client with a classifier's `predict` and `stream`. It never imports TensorFlow.

    Args:
        address: Of an exported model, such as `http://localhost:8501/v1/models/scenes`. It may
            end in `/versions/N`.
        timeout: The seconds to wait for a connection, and then for each answer.
    """
    return Client(address, timeout)

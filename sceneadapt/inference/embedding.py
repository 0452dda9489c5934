"""A vector for each image, from what the fullest look's novelty is measured on."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from sceneadapt.data.reader import read_batch
from sceneadapt.data.scenes import Scene
from sceneadapt.errors import ModelError
from sceneadapt.inference.predictor import checked_chunks, chunk_size, collect_batch
from sceneadapt.parallel import in_parallel
from sceneadapt.policy.chain import Segments, every_exit, replay
from sceneadapt.policy.novelty import BANDS, Detector
from sceneadapt.policy.stopping import Policy
from sceneadapt.spec.inputs import Reading
from sceneadapt.spec.predictions import Predictions


def embed_scenes(
    policy: Policy,
    segments: Segments,
    detector: Detector | None,
    scenes: Iterable[Scene],
    reading: Reading,
) -> Iterator[tuple[Predictions, np.ndarray]]:
    """Yield answers and float32 `[n, d]` vectors a chunk at a time. One that is not run is zero."""
    if not detector:
        raise ModelError(
            "This model is from before sceneadapt 0.2, and gives no vectors. Bring it up to date: "
            "sceneadapt train DATA --init MODEL --out RUN"
        )
    spec = policy.spec
    distances = {kind: one for kind, one in detector.distances.items() if kind != BANDS}

    def work(chunk: Sequence[Scene]) -> tuple[Predictions, np.ndarray]:
        batch = read_batch(chunk, spec.input, reading)
        outputs = every_exit(segments, batch.pixels)
        described = detector.vectors(outputs[spec.exits[-1].descriptor])
        parts = [_unit((described[kind] - d.centre) * d.gain) for kind, d in distances.items()]
        vectors = np.zeros((len(chunk), sum(part.shape[1] for part in parts)), np.float32)
        vectors[batch.rows] = _unit(np.hstack(parts))
        answers = replay(policy, outputs) if batch.rows else None
        return collect_batch(spec, chunk, batch, answers), vectors

    return in_parallel(
        work, checked_chunks(scenes, spec.input, reading, chunk_size(spec.input) // 2 or 1)
    )


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)

"""The devices and the machines that train together, on tf.distribute."""

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf

from sceneadapt.errors import SettingError, TrainingError, warn
from sceneadapt.frameworks import missed_onednn
from sceneadapt.models.devices import require_device
from sceneadapt.models.saving import float32_policy
from sceneadapt.storage.identity import Identity

_MESSAGE_VALUES = 2**22


@dataclass(frozen=True)
class Distribution:
    """One process's place among those that train a model. It may be the only one.

    Attributes:
        strategy: Has a replica for each device of each worker.
        device: `cpu` or `gpu`.
        index: This worker's number. The chief is 0.
        workers: How many there are.
    """

    strategy: tf.distribute.Strategy
    device: str
    index: int = 0
    workers: int = 1

    @property
    def chief(self) -> bool:
        """Whether this is the worker that writes the run."""
        return self.index == 0

    @property
    def replicas(self) -> int:
        """How many devices share each batch."""
        return self.strategy.num_replicas_in_sync

    @property
    def shard(self) -> slice:
        """The training images that this worker reads."""
        return slice(self.index, None, self.workers)

    def total(self, values: np.ndarray) -> np.ndarray:
        """Return the float64 sum of every worker's `values`. All must call this together."""
        if self.workers == 1 or not values.size:
            return values
        parts = np.array_split(values.astype(float).ravel(), 1 + values.size // _MESSAGE_VALUES)
        return np.concatenate([self._sum(part) for part in parts]).reshape(values.shape)

    def _sum(self, part: np.ndarray) -> np.ndarray:
        devices = self.replicas // self.workers
        each = self.strategy.experimental_distribute_values_from_function(
            lambda at: tf.constant(
                np.zeros_like(part) if at.replica_id_in_sync_group % devices else part
            )
        )
        return self.strategy.reduce("sum", each, axis=None).numpy()

    def from_chief(self, data: bytes) -> bytes:
        """Return the chief's `data`. All must call this together."""
        if self.workers == 1:
            return data
        size = int(self.total(np.array([len(data) * self.chief]))[0])
        padded = (data if self.chief else b"").ljust(size + -size % 4, b"\0")
        return self.total(np.frombuffer(padded, np.uint32)).astype(np.uint32).tobytes()[:size]

    def _require_agreement(self, identity: Identity) -> None:
        """Refuse to train with other data or settings than the chief's."""
        if self.workers == 1:
            return
        chief_s = Identity.model_validate_json(self.from_chief(identity.model_dump_json().encode()))
        changes = identity.changes_since(chief_s)
        if self.total(np.array([len(changes)]))[0]:
            raise SettingError(
                "\n  ".join(["Not every worker has the chief's data and settings.", *changes])
            )

    @contextmanager
    def training(self, identity: Identity) -> Iterator[None]:
        """Build layers on this device in float32, once every worker has agreed on the run.

        If another worker stops inside the block, say that plainly.
        """
        if self.device == "cpu" and missed_onednn():
            warn(
                "TensorFlow was imported before sceneadapt, and chose its slower CPU kernels. "
                "Import sceneadapt first, or set TF_ENABLE_ONEDNN_OPTS=1."
            )
        try:
            self._require_agreement(identity)
            with keras.device(f"{self.device}:0"), float32_policy():
                yield
        except tf.errors.OpError as error:
            if self.workers == 1:
                raise
            raise TrainingError(
                "Another worker has stopped, and its own output says why. Start them all again, "
                "and an unfinished run carries on. "
                f"TensorFlow said: {error.message.strip().splitlines()[-1]}"
            ) from error


def get_distribution(device: str) -> Distribution:
    """Return the distribution over all such devices here, and all workers in `TF_CONFIG`."""
    if config := os.environ.get("TF_CONFIG"):
        return _join_cluster(config, device)
    return _local_distribution(device)


@functools.cache  # A second strategy would use the first one's keys for its all-reduces again.
def _local_distribution(device: str) -> Distribution:
    require_device(device)
    names = [one.name for one in tf.config.list_logical_devices(device.upper())]
    if len(names) == 1:
        return Distribution(tf.distribute.get_strategy(), device)
    sums = tf.distribute.NcclAllReduce() if device == "gpu" else None
    return Distribution(tf.distribute.MirroredStrategy(names, sums), device)


@functools.cache  # A process can join a cluster only once.
def _join_cluster(config: str, device: str) -> Distribution:
    try:
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        cluster = resolver.cluster_spec().as_dict()
        tasks = [(job, n) for job in ("chief", "worker") for n in range(len(cluster.get(job, ())))]
        alone = not cluster and not resolver.task_id
        index = 0 if alone else tasks.index((resolver.task_type, resolver.task_id))
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise SettingError(
            f"TF_CONFIG is {config}. It must be JSON whose `task` is a `chief` or a `worker` of "
            "its `cluster`."
        ) from error
    if len(tasks) < 2:
        return _local_distribution(device)
    try:
        if device == "cpu":
            tf.config.set_visible_devices([], "GPU")
        ways = tf.distribute.experimental.CommunicationImplementation
        options = tf.distribute.experimental.CommunicationOptions(
            implementation=ways.NCCL if device == "gpu" else ways.AUTO
        )
        strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver, options)
    except RuntimeError as error:
        raise SettingError(
            "With TF_CONFIG set, call `train` before anything else uses TensorFlow."
        ) from error
    require_device(device)
    return Distribution(strategy, device, index, len(tasks))

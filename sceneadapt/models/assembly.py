"""Assembling a spec into a Keras model, and cutting that model wherever a job needs it cut."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import keras
import numpy as np
from keras import KerasTensor, layers

from sceneadapt.errors import SettingError
from sceneadapt.models import heads
from sceneadapt.models.backbones import BUILDERS
from sceneadapt.models.backbones.blocks import Block, LayerFactory, Stages, chain
from sceneadapt.models.weights import OWNER_MARK
from sceneadapt.policy.novelty import BANDS, FEATURES, MOMENTS
from sceneadapt.spec.inputs import shrinking_steps
from sceneadapt.spec.model import PIXELS, ROUTE, Exit, Spec
from sceneadapt.task import task_of

TAP = "tap"


@dataclass(frozen=True)
class Step:
    """How one named tensor is made from others."""

    block: Block
    inputs: tuple[str, ...]


@dataclass(frozen=True)
class ExitTensors:
    """The names of the tensors on one exit's way, and the layers that training fits in closed form.

    Attributes:
        stages: Each stage's output, by the stage's name.
        pooled: The last stage as a vector.
        features: That vector after the head's hidden layers.
        learned: `learned_layer` applied to the features.
        moments: For an evidence head, the mean and deviation of each shared stage.
        logits: `learned`, or for an evidence head `evidence_layer` applied to `learned`, `moments`
            and the logits of the exit before, joined in that order.
        vectors: The tensors that novelty is measured on, by their kinds in `policy.novelty`.
        spectral: How many of the moments, from the first, are those of pixels' spectra.
    """

    stages: dict[str, str]
    pooled: str
    features: str
    learned: str
    learned_layer: layers.Dense
    moments: str | None
    logits: str
    evidence_layer: layers.Dense | None
    vectors: dict[str, str]
    spectral: int


class Network:
    """A spec's layers, as a small graph of named tensors.

    Attributes:
        spec: What was assembled.
        prefix: Starts the names of a router's layers, which are stored beside its model's.
        model: The whole, as one flat Keras model from float32 pixels to probabilities. With
            several exits its output is a dict by their names.
        exits: The tensors of each exit, by its name.
        router: The router's own network, if there is one.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.prefix = f"router{OWNER_MARK}" * (spec.exit_names == (ROUTE,))
        self._steps: dict[str, Step] = {}
        self._shared = self._build_stages(self.prefix)
        self.exits: dict[str, ExitTensors] = {}
        for exit in spec.exits:
            self.exits[exit.name] = self._add_exit(exit)
        self._tensors = {PIXELS: keras.Input(spec.input.shape, name=PIXELS)}
        outputs = {name: self._compute(name, self._tensors) for name in spec.exit_names}
        only = outputs[spec.exits[0].name] if len(outputs) == 1 else outputs
        self.model = keras.Model(self._tensors[PIXELS], only, name=spec.name)
        self.model.spec = spec  # For `sceneadapt.dataset`, which is given only the model.
        self.router = Network(spec.router) if spec.router else None

    @property
    def stage_names(self) -> list[str]:
        """The backbone's stages, in order."""
        return list(self._shared)

    @property
    def layers(self) -> list[layers.Layer]:
        """Every layer, the router's included."""
        return self.model.layers + (self.router.layers if self.router else [])

    def shape(self, name: str) -> tuple[int, ...]:
        """Return the shape of a named tensor for one image."""
        return tuple(self._compute(name, self._tensors).shape[1:])

    def between(self, inputs: Iterable[str], outputs: Iterable[str]) -> keras.Model:
        """Return the part from some named tensors to others, on this network's own layers."""
        inputs = list(inputs)
        if inputs == [PIXELS]:
            known = self._tensors
        else:
            known = {name: keras.Input(self.shape(name), name=name) for name in inputs}
        starts = {name: known[name] for name in inputs}
        return keras.Model(starts, {name: self._compute(name, known) for name in outputs})

    def segments(self, shrunk_outside: bool = False) -> dict[str, keras.Model]:
        """Return, for the router and then each exit, the work that earlier exits have not done.

        A segment's outputs are its exit's probabilities and descriptor, and whatever later segments
        start from.
        With `shrunk_outside`, it takes pixels that are already at its exit's scale.
        """
        done = {PIXELS, *(self.spec.input_at(e.scale) for e in self.spec.exits if shrunk_outside)}
        made, needed = {}, {}
        for exit in self.spec.exits:
            name = exit.name
            made[name] = self._sources(name, done) | self._sources(exit.descriptor, done)
            needed[name] = {one for step in made[name] for one in self._steps[step].inputs} & done
            done |= made[name]
        carried = set().union(*needed.values())
        own = {}
        for exit in self.spec.exits:
            outputs = [exit.name, *sorted(made[exit.name] & carried)]
            outputs += [exit.descriptor] * (exit.name != ROUTE)
            own[exit.name] = self.between(sorted(needed[exit.name]), outputs)
        return (self.router.segments(shrunk_outside) if self.router else {}) | own

    def tapped(self, start: str, tap: str, output: str) -> keras.Model:
        """Return the way from `start` to `output`, with a layer called `TAP` at a tensor between.

        Its first input is `start`. Any others are what `output` needs and `start` does not give.
        """
        after = {
            name for name in self._sources(output, {PIXELS}) if start in self._sources(name, set())
        }
        beside = {one for name in after - {start} for one in self._steps[name].inputs} - after
        known = {name: keras.Input(self.shape(name)) for name in (start, *sorted(beside - {start}))}
        inputs = list(known.values())
        known[tap] = layers.Identity(name=TAP)(self._compute(tap, known))
        return keras.Model(inputs, self._compute(output, known))

    def add_side_classifier(self, stage: str) -> str:
        """Hang a new auxiliary classifier on a stage, outside `model`, and name its logits."""
        exit = self.spec.exits[-1]
        source, name = self.exits[exit.name].stages[stage], f"side_{stage}"
        block = heads.side_classifier(
            self._factory(name + OWNER_MARK), self.shape(source)[0], len(exit.classes)
        )
        self._steps[name] = Step(block, (source,))
        self._tensors.pop(name, None)
        return name

    def _sources(self, name: str, done: set[str]) -> set[str]:
        if name in done:
            return set()
        inputs = self._steps[name].inputs if name != PIXELS else ()
        return {name}.union(*(self._sources(one, done) for one in inputs))

    def _compute(self, name: str, known: dict[str, KerasTensor]) -> KerasTensor:
        if name not in known:
            step = self._steps[name]
            inputs = [self._compute(one, known) for one in step.inputs]
            try:
                known[name] = step.block(inputs[0] if len(inputs) == 1 else inputs)
            except ValueError as error:
                raise self._too_small() from error
            if 0 in known[name].shape:
                raise self._too_small()
        return known[name]

    def _too_small(self) -> SettingError:
        return SettingError(
            f"{self.spec.name} cannot take images of {self.spec.input.size} px. Use a larger size."
        )

    def _add(self, name: str, block: Block, *inputs: str) -> str:
        self._steps.setdefault(name, Step(block, inputs))
        return name

    def _factory(self, prefix: str) -> LayerFactory:
        return LayerFactory(self.spec.backbone.width, self.spec.backbone.batch_norm, prefix)

    def _build_stages(self, prefix: str, expansion: float = 1.0) -> Stages:
        return BUILDERS[self.spec.backbone.name](
            replace(self._factory(prefix), expansion=expansion)
        )

    def _add_exit(self, exit: Exit) -> ExitTensors:
        prefix = exit.name + OWNER_MARK
        x = start = self._add_input(exit)
        stages: dict[str, str] = {}
        shared: list[str] = []
        own: Mapping[str, Block] = {}
        for name in self.stage_names[: self.stage_names.index(exit.stage) + 1]:
            if own:
                x = self._add(f"{exit.name}_{name}", own[name], x)
            else:
                x = self._add(f"{name}_{exit.scale}", self._shared[name], x)
                shared.append(x)
                if name == self.spec.shared_to != exit.stage:
                    own = self._build_stages(prefix, exit.expansion)
            stages[name] = x
        features = pooled = self._add(f"{exit.name}_pooled", heads.pooling(exit.head), x)
        if hidden := heads.hidden_layers(exit.head, self._factory(prefix)):
            features = self._add(f"{exit.name}_features", chain(*hidden), pooled)
        learned_layer = _logit_layer(exit, f"{prefix}learned")
        logits = learned = self._add(f"{exit.name}_learned", learned_layer, features)
        moments, evidence_layer, spectral = None, None, 0
        if exit.head == "evidence":
            # A pretrained stem mixes bands down to three colours, so others are measured before it.
            sources = [one for one in shared if not one.startswith("stem")]
            spectra = self._add_spectra(exit, start) if self.spec.spectra else []
            many = self.spec.input.shape[2] > 3
            moments = self._add_moments(exit, [start] * many + spectra + sources)
            if spectra:
                spectral = 2 * (
                    many * self.spec.input.shape[2] + len(spectra) * heads.SPECTRA_FEATURES
                )
            earlier = [one.logits for one in self.exits.values()][-1:]
            evidence_layer = _logit_layer(exit, f"{prefix}evidence")
            block = chain(layers.Concatenate(), evidence_layer)
            logits = self._add(f"{exit.name}_logits", block, learned, moments, *earlier)
        activation = task_of(self.spec).activation
        self._add(exit.name, layers.Activation(activation, dtype="float32", name=exit.name), logits)
        bands = self._add(f"bands_{exit.scale}", heads.BandStatistics(), start)
        vectors = {FEATURES: features, **({MOMENTS: moments} if moments else {}), BANDS: bands}
        parts = [*vectors.values(), *dict.fromkeys([learned, logits])]
        self._add(exit.descriptor, layers.Concatenate(dtype="float32"), *parts)
        return ExitTensors(
            stages,
            pooled,
            features,
            learned,
            learned_layer,
            moments,
            logits,
            evidence_layer,
            vectors,
            spectral,
        )

    def _add_spectra(self, exit: Exit, start: str) -> list[str]:
        """Add a map of pixels' features and, if labels are those of centres, crops of it."""
        layer = heads.spectra_layer(f"{exit.name}{OWNER_MARK}{heads.SPECTRA}", exit.scale)
        whole = self._add(f"{exit.name}_spectra", layer, start)
        side = math.ceil(exit.scale / layer.strides[0])
        crops = heads.centre_crops(side) if self.spec.input.centred else []
        return [whole, *(self._add(f"{whole}{n}", crop, whole) for n, crop in enumerate(crops))]

    def _add_moments(self, exit: Exit, sources: Sequence[str]) -> str:
        each = [self._add(f"{source}_moments", heads.Moments(), source) for source in sources]
        if len(each) == 1:
            return each[0]
        return self._add(f"{exit.name}_moments", layers.Concatenate(), *each)

    def _add_input(self, exit: Exit) -> str:
        """Add the steps that shrink the pixels to an exit's scale and normalise them."""
        pixels, shrunk = self.spec.input, self.spec.input_at(exit.scale)
        if shrunk != PIXELS:
            sides = shrinking_steps(pixels.size, exit.scale)
            self._add(shrunk, chain(*(layers.Resizing(side, side) for side in sides)), PIXELS)
        gain = 1 / np.array(pixels.deviation)
        normalise = layers.Rescaling(gain.tolist(), (-gain * pixels.mean).tolist())
        return self._add(f"input_{exit.scale}", normalise, shrunk)


def _logit_layer(exit: Exit, name: str) -> layers.Dense:
    return layers.Dense(len(exit.classes), dtype="float32", name=name)

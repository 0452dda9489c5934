"""The models that can be asked for by name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sceneadapt.errors import SettingError, listed, require_choice
from sceneadapt.spec.inputs import IMAGENET_DEVIATION, IMAGENET_MEAN, InputSpec
from sceneadapt.spec.model import EVEN_ODDS, LEVELS, ROUTE, Backbone, Exit, Head, Spec

DEFAULT_MODEL, FEW_LABELS_MODEL = "adaptive", "adaptive-large"
ONLY_EXIT = "final"


@dataclass(frozen=True)
class Pretrained:
    """A set of pretrained weights on the Hugging Face hub.

    Attributes:
        repository: Holds `model.safetensors`.
        revision: The commit to take it from, so that a later upload changes no result.
        licence: As its model card gives it.
        hidden: Its names for the head's hidden layers.
        mean: What it was trained to have subtracted from red, green and blue.
        deviation: And what then divided them.
    """

    repository: str
    revision: str
    licence: str
    hidden: tuple[str, ...] = ()
    mean: tuple[float, ...] = IMAGENET_MEAN
    deviation: tuple[float, ...] = IMAGENET_DEVIATION

    def scale(self, input_spec: InputSpec) -> InputSpec:
        """Return an input with these weights' own scaling, if it is that of 8-bit pictures."""
        if sorted(input_spec.mean) != sorted(IMAGENET_MEAN):
            return input_spec
        colours = [IMAGENET_MEAN.index(mean) for mean in input_spec.mean]
        mean, deviation = (tuple(one[i] for i in colours) for one in (self.mean, self.deviation))
        return input_spec.model_copy(update={"mean": mean, "deviation": deviation})


@dataclass(frozen=True)
class Entry:
    """One model.

    Attributes:
        description: A line for `sceneadapt models`.
        backbone: Its builder's name.
        exits: The stage and head of each exit. Several with no `router` see growing scales.
        batch_norm: Whether its published form has BatchNorm.
        pretrained: Its weights, if any are published.
        frozen_to: With those weights, the last stage that stays fixed at `standard` and at `best`.
        shared_to: The last stage that exits at different scales share.
        quick_stage: Where an evidence head does best when nothing is fine-tuned.
        rate: The peak learning rate for fine-tuning those weights.
        smallest: The smallest input, in pixels, that it is given by default.
        side_classifiers: The stages that have an auxiliary loss in training.
        router: The model that picks among exits with disjoint classes.
    """

    description: str
    backbone: str
    exits: tuple[tuple[str, Head], ...]
    batch_norm: bool = True
    pretrained: Pretrained | None = None
    frozen_to: tuple[str, str] | None = None
    shared_to: str | None = None
    quick_stage: str | None = None
    rate: float = 1e-3
    smallest: int = 32
    side_classifiers: tuple[str, ...] = ()
    router: str | None = None


_MOBILENET_V3 = Pretrained(
    "timm/mobilenetv3_large_100.ra_in1k",
    "96f46a1c52932f27492dff66c72378eb99b443a7",
    "Apache-2.0",
    ("conv_head",),
)
_DINOV2 = Pretrained(
    "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", "Apache-2.0"
)
_RESNET18 = Pretrained(
    "timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf", "Apache-2.0"
)
_MOBILENET_V1 = Pretrained(
    "timm/mobilenetv1_100.ra4_e3600_r224_in1k", "main", "Apache-2.0", (), (127.5,) * 3, (127.5,) * 3
)
_VGG_REVISIONS = {16: "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", 19: "main"}


def _vgg(description: str, depth: int, *exits: tuple[str, Head]) -> Entry:
    routed = len(exits) > 1
    hidden = () if routed else ("pre_logits.fc1", "pre_logits.fc2")
    return Entry(
        description,
        f"vgg{depth}",
        exits,
        batch_norm=False,
        pretrained=Pretrained(
            f"timm/vgg{depth}.tv_in1k", _VGG_REVISIONS[depth], "BSD-3-Clause", hidden
        ),
        frozen_to=("stage5", "stage4"),
        rate=3e-4,
        router="resnet18" if routed else None,
    )


def _vgg16_star(letter: str, *heads: Head) -> Entry:
    pooled = heads.count("pooled")
    description = f"VGG-16*-{letter}: three routed depths, {pooled} with average pooling"
    return _vgg(description, 16, *zip(("stage3", "stage4", "stage5"), heads, strict=True))


def _googlenet(description: str, backbone: str) -> Entry:
    exits: tuple[tuple[str, Head], ...] = (("inception5b", "googlenet"),)
    return Entry(
        description, backbone, exits, False, side_classifiers=("inception4a", "inception4d")
    )


MODELS = {
    "adaptive": Entry(
        "Glances at a small copy first, and looks closer only while unsure",
        "mobilenet-v3-short",
        (("stage7", "evidence"),) * 2,
        pretrained=_MOBILENET_V3,
        frozen_to=("stage4", "stage4"),
        shared_to="stage4",
        quick_stage="stage6",
        rate=4e-3,
    ),
    "adaptive-large": Entry(
        "The same chain on a frozen DINOv2-small: slow, and better with very few labels",
        "dinov2-small",
        (("stage1", "evidence"),) * 2,
        pretrained=_DINOV2,
        frozen_to=("stage1", "stage1"),
        shared_to="stage1",
        quick_stage="stage1",
        smallest=64,
    ),
    "adaptive-tiny": Entry(
        "The same chain on three convolutions, trained from scratch; for demos and tests",
        "tiny",
        (("stage3", "evidence"),) * 3,
        shared_to="stage1",
        quick_stage="stage3",
    ),
    "mobilenet-v3": Entry(
        "MobileNetV3-Large",
        "mobilenet-v3",
        (("stage7", "mobilenet"),),
        pretrained=_MOBILENET_V3,
        frozen_to=("stage4", "stage3"),
        rate=1.5e-3,
    ),
    "resnet18": Entry(
        "ResNet-18",
        "resnet18",
        (("stage4", "linear"),),
        pretrained=_RESNET18,
        frozen_to=("stage2", "stage1"),
    ),
    "mobilenet-v1": Entry(
        "MobileNetV1: depthwise-separable blocks",
        "mobilenet-v1",
        (("stage5", "linear"),),
        pretrained=_MOBILENET_V1,
        frozen_to=("stage3", "stage3"),
    ),
    "vgg16": _vgg("VGG-16", 16, ("stage5", "vgg")),
    "vgg19": _vgg("VGG-19", 19, ("stage5", "vgg")),
    "vgg16-star-a": _vgg16_star("A", "flat", "flat", "flat"),
    "vgg16-star-b": _vgg16_star("B", "pooled", "flat", "flat"),
    "vgg16-star-c": _vgg16_star("C", "pooled", "pooled", "flat"),
    "vgg16-star-d": _vgg16_star("D", "pooled", "pooled", "pooled"),
    "googlenet": _googlenet("GoogLeNet, trained with its two auxiliary losses", "googlenet"),
    "googlenet-star": Entry(
        "GoogLeNet*: average pooling, a linear head and no auxiliary losses",
        "googlenet",
        (("inception5b", "linear"),),
        batch_norm=False,
    ),
    **{
        f"inception-{size}": _googlenet(
            f"GoogLeNet with {size} kernels in every module", f"inception-{size}"
        )
        for size in ("1x1", "3x3", "5x5")
    },
    "vgg9": Entry(
        "VGG9: six convolutions and three dense layers", "vgg9", (("stage5", "vgg"),), False
    ),
    "alexnet": Entry("AlexNet", "alexnet", (("stage3", "vgg"),), False, smallest=64),
    "lenet": Entry("LeNet", "lenet", (("stage2", "lenet"),), False),
}


def entry_named(name: str) -> Entry:
    """Return a model's entry, or say which names there are."""
    require_choice("model", name, MODELS)
    return MODELS[name]


def glance_scales(size: int) -> tuple[int, int, int]:
    """Return an adaptive model's three scales: about half of `size`, between, and all of it."""
    step = 32 if size >= 128 else 8  # Whole cells in the backbone's last map.
    low = max(step, round(size / 2 / step) * step)
    return min(low, size), min(max(low, (low + size) // 2 // step * step), size), size


def require_unrouted(name: str, multilabel: bool) -> None:
    """Refuse several labels an image for a model that sends each image to one group of classes."""
    if multilabel and entry_named(name).router:
        raise SettingError(
            f"{name} routes each image to one group of classes, so it cannot give several labels. "
            "Choose a model without a router, such as the default one."
        )


def make_spec(
    name: str,
    classes: Sequence[str],
    input_spec: InputSpec,
    *,
    groups: Mapping[str, Sequence[str]] | None = None,
    width: float = 1.0,
    batch_norm: bool | None = None,
    router: Spec | None = None,
    multilabel: bool = False,
) -> Spec:
    """Return the spec of a named model.

    Args:
        name: A key of `MODELS`.
        classes: All class names.
        input_spec: The input.
        groups: For a routed model, the classes of each level.
        width: Multiplies every channel count.
        batch_norm: None for the model's published form.
        router: For a routed model, a one-exit model to use in place of its usual router.
        multilabel: Whether an image may have any number of the classes.
    """
    entry = entry_named(name)
    norm = entry.batch_norm if batch_norm is None else batch_norm
    count = len(entry.exits)
    names: Sequence[str] = {1: (ONLY_EXIT,), 2: LEVELS[::2], 3: LEVELS}[count]
    scales: Sequence[int] = [input_spec.size] * count
    known = [tuple(classes)] * count
    require_unrouted(name, multilabel)
    if entry.router:
        if not groups or set(groups) != set(LEVELS) or not all(groups.values()):
            raise SettingError(f"{name} needs at least one class at each of: {listed(LEVELS)}.")
        known = [tuple(groups[level]) for level in LEVELS]
        router = router or make_spec(entry.router, LEVELS, input_spec)
        route = router.exits[0].model_copy(update={"name": ROUTE})
        router = router.model_copy(update={"exits": (route,)})
    elif count > 1:
        scales = [glance_scales(input_spec.size)[LEVELS.index(one)] for one in names]
    return Spec(
        name=name,
        backbone=Backbone(name=entry.backbone, width=width, batch_norm=norm),
        input=entry.pretrained.scale(input_spec) if entry.pretrained else input_spec,
        classes=tuple(classes),
        exits=tuple(
            Exit(name=names[i], scale=scales[i], stage=stage, classes=known[i], head=head)
            for i, (stage, head) in enumerate(entry.exits)
        ),
        shared_to=entry.shared_to,
        spectra=len(input_spec.bands) > 3 or input_spec.centred,
        thresholds=(EVEN_ODDS,) * len(classes) * multilabel,
        router=router,
    )

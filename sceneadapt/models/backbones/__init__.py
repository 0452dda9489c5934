"""Backbones: plain functions that return named stages and know nothing of classes."""

from collections.abc import Callable
from functools import partial

from sceneadapt.models.backbones.blocks import Kit, Stages
from sceneadapt.models.backbones.mobilenet_v3 import mobilenet_v3, mobilenet_v3_short
from sceneadapt.models.backbones.plain import vgg
from sceneadapt.models.backbones.resnet import resnet18

BUILDERS: dict[str, Callable[[Kit], Stages]] = {
    "mobilenet-v3": mobilenet_v3,
    "mobilenet-v3-short": mobilenet_v3_short,
    "resnet18": resnet18,
    "tiny": partial(vgg, depths=(1, 1, 1), channels=(16, 32, 64)),
}

"""Backbones: plain functions that return named stages and know nothing of classes."""

from collections.abc import Callable
from functools import partial

from sceneadapt.models.backbones.blocks import LayerFactory, Stages
from sceneadapt.models.backbones.dinov2 import dinov2_small
from sceneadapt.models.backbones.googlenet import googlenet
from sceneadapt.models.backbones.mobilenet_v1 import mobilenet_v1
from sceneadapt.models.backbones.mobilenet_v3 import mobilenet_v3, mobilenet_v3_short
from sceneadapt.models.backbones.plain import ALEXNET, LENET, stack, vgg
from sceneadapt.models.backbones.resnet import resnet18

BUILDERS: dict[str, Callable[[LayerFactory], Stages]] = {
    "mobilenet-v3": mobilenet_v3,
    "mobilenet-v3-short": mobilenet_v3_short,
    "dinov2-small": dinov2_small,
    "resnet18": resnet18,
    "mobilenet-v1": mobilenet_v1,
    "vgg9": partial(vgg, depths=(1, 1, 1, 1, 2)),
    "vgg16": partial(vgg, depths=(2, 2, 3, 3, 3)),
    "vgg19": partial(vgg, depths=(2, 2, 4, 4, 4)),
    "googlenet": googlenet,
    **{f"inception-{k}x{k}": partial(googlenet, kernels=(k, k, k)) for k in (1, 3, 5)},
    "alexnet": partial(stack, table=ALEXNET, pool=3),
    "lenet": partial(stack, table=LENET, pool=2),
    "tiny": partial(vgg, depths=(1, 1, 1), channels=(16, 32, 64)),
}

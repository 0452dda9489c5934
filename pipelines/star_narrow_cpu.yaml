# sceneadapt train aid22.csv --out runs/narrow --recipe pipelines/star_narrow_cpu.yaml
#
# VGG-16*-D narrow and small from scratch, so that the masked loss reaches the whole trunk.
# Results: docs/complexity.md.
model: vgg16-star-d
groups: aid22_groups.csv
pretrained: false
width: 0.25
batch_norm: true
size: 64
epochs: 6
router:
  frozen_to: stage3
  epochs: 2

# sceneadapt train aid22.csv --out runs/frozen --recipe pipelines/star_frozen_cpu.yaml
#
# VGG-16*-D at full width on a frozen pretrained trunk, sized for a CPU. Results: docs/complexity.md.
model: vgg16-star-d
groups: aid22_groups.csv
size: 128
views: 1
epochs: 20
router:
  frozen_to: stage3
  epochs: 4

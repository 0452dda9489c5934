# python pipelines/scale.py AID --budget cpu
#
# scene_complexity.yaml cut down for two cores. Results and what was reduced: docs/papers.md.
pretrained: false
size: 64
width: 0.25
batch_norm: true
epochs: 30
keep_best: true
router:  # From scratch as well, so that no model in a comparison has seen ImageNet.
  pretrained: false
  width: 0.25
  epochs: 15

# python pipelines/lightweight.py DATA --budget cpu
#
# mobilenet_nwpu45.yaml cut down for two cores. Results and what was reduced: docs/papers.md.
pretrained: false
size: 64
width: 0.25
batch_norm: true
split: 72:8:20
epochs: 30
keep_best: true

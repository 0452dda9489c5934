# sceneadapt train aid22.csv --out runs/star-d --recipe pipelines/scene_complexity.yaml \
#     --model vgg16-star-d --groups pipelines/aid22_groups.csv --device gpu
#
# The protocol of Peng et al. (2021), section 2.3, for VGG, VGG-16* and GoogLeNet. The paper reports
# 94.86% for this model on AID at 600 px. It is days of GPU time, and has not been run in full here.
size: 224
pretrained: false
initial_deviation: 0.01  # The paper says only "Gaussian"; this is Caffe's usual value.
split: 3:1:1
augment: false
balance: false
label_smoothing: 0
optimizer: sgd
momentum: 0.9
weight_decay: 0.0005
batch_size: 32  # The paper takes the most that 8 GB holds, and gives no number.
learning_rate: [0.1, 0.01, 0.001, 0.0001]
schedule: step
decay_every: 50000
steps: 300000
validate_every: 10000
keep_best: true
router:  # Section 2.2.3. Only the vgg16-star models have one.
  frozen_to: nothing
  optimizer: sgd
  learning_rate: 0.001
  schedule: step
  batch_size: 64
  steps: 100000
  validate_every: 10000
  keep_best: true

# sceneadapt train NWPU-RESISC45 --out runs/mobilenet --recipe pipelines/mobilenet_nwpu45.yaml \
#     --model mobilenet-v1 --device gpu
#
# The protocol of Sun, Zhao and Liu (2024), for mobilenet-v1, resnet18, vgg9, alexnet and lenet. The
# paper reports 91.16% for this model. It has not been run in full here.
size: 224
pretrained: false
split: 72:8:20  # The paper's 80/20. It has no validation split, so a tenth of the 80 serves as one.
epochs: 60
batch_size: 16
optimizer: adamw  # The paper names none. Without decay this is Adam, which its rate suits.
weight_decay: 0
learning_rate: 2e-4
schedule: constant
label_smoothing: 0
balance: false

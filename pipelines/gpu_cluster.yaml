# sceneadapt train DATA --out RUN --recipe pipelines/gpu_cluster.yaml --device gpu
#
# gpu.yaml for about eight GPUs and 100,000 images or more. The batch is shared among all devices,
# and the rate grows with its root.
effort: best
frozen_to: nothing
views: 1
batch_size: 512
epochs: 30
learning_rate: 3e-3
cache_gb: 32

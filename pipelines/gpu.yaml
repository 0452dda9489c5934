# sceneadapt train DATA --out RUN --recipe pipelines/gpu.yaml --device gpu
#
# The default model with no stage frozen, which only a GPU has the time for. Mixed precision turns
# on by itself. docs/scaling.md says what has and has not been run.
effort: best
frozen_to: nothing
views: 1  # Pixels are cached once, and turned as they are drawn.
batch_size: 64
epochs: 30
learning_rate: 1e-3
cache_gb: 8

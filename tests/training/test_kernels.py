import keras
import numpy as np
import tensorflow as tf
from keras import layers

from sceneadapt.spec.recipe import Recipe
from sceneadapt.training.kernels import FusedAdamW
from sceneadapt.training.mixed_precision import working_copy


def test_fused_layers_and_optimizer_train_as_keras_s_own_do():
    keras.utils.set_random_seed(0)
    x = keras.Input((8, 8, 3))
    y = layers.Conv2D(4, 3, use_bias=False)(x)
    y = layers.Add()([y, layers.Conv2D(4, 1, activation="relu")(y)])
    y = layers.BatchNormalization(momentum=0.9, gamma_initializer=keras.initializers.Constant(3))(y)
    model = keras.Model(x, layers.Activation("hard_silu")(y))
    start = model.get_weights()
    images = np.random.default_rng(0).normal(size=(64, 8, 8, 3)).astype("float32")
    ends = []
    for fitted, optimizer in (
        (model, keras.optimizers.AdamW),
        (working_copy(model, Recipe(), "float32", "cpu", 1), FusedAdamW),
    ):
        fitted.compile(optimizer(learning_rate=0.01, weight_decay=0.5), "mse")
        for _ in range(5):
            fitted.train_on_batch(images, tf.ones((64, 6, 6, 4)))
        ends.append(fitted.get_weights())
    for first, stock, fused in zip(start, *ends, strict=True):
        assert abs(stock - first).max() > 5e-3
        np.testing.assert_allclose(fused, stock, atol=1e-3)

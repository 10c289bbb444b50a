"""The vectorized activation functions against numpy's."""

import numpy as np

from zhner.models.cpu.activations import exp32, exp64, sigmoid, tanh
from zhner.models.cpu.compiler import kernel
from zhner.models.cpu.simd import DOUBLE_LANES, FLOAT_LANES, load, store


def test_activations_are_accurate_over_their_range_and_propagate_nan():
    @kernel
    def apply_activations(floats, doubles):
        for j in range(0, floats.shape[1], FLOAT_LANES):
            store(floats, 0, j, exp32(load(floats, 0, j)))
            store(floats, 1, j, sigmoid(load(floats, 1, j)))
            store(floats, 2, j, tanh(load(floats, 2, j)))
        for j in range(0, doubles.shape[1], DOUBLE_LANES):
            store(doubles, 0, j, exp64(load(doubles, 0, j)))

    x = np.array([-np.inf, np.nan, 0, *np.linspace(-85, 85, 4093)], np.float32).astype(np.float64)
    floats, doubles = np.tile(x, (3, 1)).astype(np.float32), 8 * x[None]
    apply_activations(floats, doubles)
    np.testing.assert_allclose(floats[0], np.exp(x), rtol=4e-7)
    np.testing.assert_allclose(floats[1:], [1 / (1 + np.exp(-x)), np.tanh(x)], atol=3e-7, rtol=0)
    np.testing.assert_allclose(doubles[0], np.exp(8 * x), rtol=1e-15)

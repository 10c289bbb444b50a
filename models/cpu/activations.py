"""exp, sigmoid and tanh of `simd` vectors, accurate to the precision of their dtype. NaN propagates."""

from collections.abc import Callable
from math import factorial, log

import numpy as np

from .compiler import inline
from .simd import Vector, compute_power_of_two, maximum, minimum, round_to_nearest

_LN2 = log(2)
# ln 2 as a sum of two terms. The first has so few significant bits that its multiples are exact.
_LN2_HIGH, _LN2_LOW = 355 / 512, -2.1219444005469058e-4


def _build_exp(dtype: type, degree: int) -> Callable[[Vector], Vector]:
    """Return exp(x) = 2^n * exp(x - n ln 2), with a Taylor polynomial of `degree` for the second factor.

    The result is exactly 0 below the smallest normal value of `dtype`.
    """
    max_argument = (np.finfo(dtype).maxexp - 1) * _LN2
    coefficients = np.array([[1 / factorial(power) for power in range(degree, -1, -1)]], dtype)

    @inline
    def exp(x: Vector) -> Vector:
        x = minimum(max_argument, maximum(-max_argument, x))
        exponent = round_to_nearest(x * (1 / _LN2))
        remainder = x - exponent * _LN2_HIGH - exponent * _LN2_LOW
        polynomial = remainder * coefficients[0, 0] + coefficients[0, 1]
        for index in range(2, degree + 1):
            polynomial = polynomial * remainder + coefficients[0, index]
        return polynomial * compute_power_of_two(exponent)

    return exp


exp32, exp64 = _build_exp(np.float32, 6), _build_exp(np.float64, 12)


@inline
def sigmoid(x: Vector) -> Vector:
    # Clamping keeps the quotient, and products of a few quotients, out of the slow denormal range.
    return 1.0 / (1.0 + exp32(minimum(25.0, 0.0 - x)))


@inline
def tanh(x: Vector) -> Vector:
    return 2.0 * sigmoid(x + x) - 1.0

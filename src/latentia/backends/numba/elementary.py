"""`exp` and `log` in plain arithmetic, which vectorises where Numba's own are scalar calls."""

import math

import numpy as np

from latentia.backends.numba.jit import helper

NEGLIGIBLE = -300.0  # Below e^-300 a weight is flushed to zero, so no product of two is denormal.

_LOG2 = math.log(2)
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13))
_ATANH = tuple(2 / (2 * power + 1) for power in range(10))


@helper
def exp(x: float) -> float:
    """e^x for x <= 700, to a relative error of 3e-16 (1 + |x|). It is 0 below `NEGLIGIBLE`."""
    clipped = NEGLIGIBLE if x < NEGLIGIBLE else x
    exponent = np.rint(clipped * (1 / _LOG2))
    r = clipped - exponent * _LOG2
    c = _TAYLOR
    high = c[7] + r * (c[8] + r * (c[9] + r * (c[10] + r * (c[11] + r * c[12]))))
    series = c[0] + r * (c[1] + r * (c[2] + r * (c[3] + r * (c[4] + r * (c[5] + r * (c[6] + r * high))))))
    # Adding 2^52 leaves the biased exponent in the low bits, without a float-to-int conversion.
    bits = np.float64(exponent + (2.0**52 + 1023)).view(np.int64)
    return 0.0 if x < NEGLIGIBLE else series * np.int64(bits << 52).view(np.float64)


@helper
def log(x: float) -> float:
    """The logarithm of a positive, finite, normal number, to a relative error of 5e-16."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # Leaves a mantissa between 1/sqrt(2) and sqrt(2).
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    c = _ATANH
    high = c[5] + q * (c[6] + q * (c[7] + q * (c[8] + q * c[9])))
    return np.int32(exponent) * _LOG2 + s * (
        c[0] + q * (c[1] + q * (c[2] + q * (c[3] + q * (c[4] + q * high))))
    )

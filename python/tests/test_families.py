"""The kernels whose arguments and results differ in kind from softmax's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ptxrt

X = np.random.default_rng(2).normal(size=(3, 5, 8)).astype("f4")
CASES = [
    ("bias_add", (X, X[0, 0]), {}, X + X[0, 0]),
    ("bias_add", (X, X[0, :, 0]), {"axis": 1}, X + X[0, :, :1]),
    ("reduce_sum", (X,), {}, X.sum()),
    ("reduce_sum", (X,), {"axis": 0}, X.sum(0)),
    ("reduce_sum", (X[:, :0],), {"axis": 1}, X[:, :0].sum(1)),
    ("reduce_max", (X,), {"axis": [0, -1], "keepdims": True}, X.max((0, 2), keepdims=True)),
    ("reduce_mean", (X,), {"axis": range(2), "keepdims": np.False_}, X.mean((0, 1))),
    ("reduce_min", (np.array(7, "f8"),), {}, np.float64(7)),
    ("reduce_argmax", (X[::-1],), {"axis": 2}, X[::-1].argmax(2)),
]


@pytest.mark.parametrize(("name", "inputs", "keywords", "right"), CASES)
def test_agrees_with_numpy(name, inputs, keywords, right):
    y = getattr(ptxrt, name)(*inputs, **keywords, device="emulator")
    assert (type(y), y.dtype, y.shape) == (np.ndarray, right.dtype, right.shape)
    assert_allclose(y, right, atol=1e-5)

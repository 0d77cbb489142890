"""Saves inputs and NumPy's results in expected/, and prints the calls for `ptxrt check`."""

from pathlib import Path

import numpy

Path("expected").mkdir(exist_ok=True)
for dtype in ("float16", "float32"):
    for columns in (1, 1000, 1024, 1025, 8192):
        x = numpy.random.default_rng(columns).normal(size=(3, columns)).astype(dtype)
        x[1] = 0
        wide = x.astype("float64")
        stem = f"expected/{dtype}-{columns}"
        numpy.save(f"{stem}-x", x)
        numpy.save(f"{stem}-y", wide / numpy.linalg.norm(wide, axis=1, keepdims=True).clip(1e-12))
        print(f"unit_rows x={stem}-x.npy y={stem}-y.npy")

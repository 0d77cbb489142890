"""Writes the files in npy/ with NumPy itself. The tests read those, and never run this."""

import pickle
from pathlib import Path

import numpy as np

FOLDER = Path(__file__).parent / "npy"
FLOATS = (np.arange(24).reshape(2, 3, 4) - 7) / 4
COUNTS = np.arange(24).reshape(2, 3, 4) * 5

ARRAYS = {
    "f32_fortran": np.asfortranarray(FLOATS.astype("<f4")),
    "f64_big_fortran": np.asfortranarray(FLOATS.astype(">f8")),
    "f16_big": FLOATS.astype(">f2"),
    "f32_big": FLOATS.astype(">f4"),
    "f16": FLOATS.astype("<f2"),
    "f32": FLOATS.astype("<f4"),
    "f64": FLOATS.astype("<f8"),
    "i8": COUNTS.astype("i1"),
    "u16": COUNTS.astype("<u2"),
    "i32": COUNTS.astype("<i4"),
    "i64": COUNTS.astype("<i8"),
    "i64_big": COUNTS.astype(">i8"),
    "scalar": np.float32(2.5),
    "vector": np.array([1, 2, 3], "<f4"),
    "empty": np.zeros((3, 0), "<f4"),
    "special": np.array([np.nan, np.inf, -np.inf, -0.0, 0.1], "<f8"),
    "lengths": np.array([2], "<i8"),
    "lengths_huge": np.array([2**31], "<i8"),
    "rank9": np.zeros((1,) * 9, "<f4"),
    "bool": np.array([True]),
    "complex": np.array([1j]),
    "string": np.array(["a"]),
    "date": np.array(["2020-01-01"], "M8[D]"),
    "long_double": np.array([1], np.longdouble),
    "object": np.array([None]),
    "structured": np.zeros(1, [("a", "<f4"), ("b", "<i4")]),
}


def main() -> None:
    for name, array in ARRAYS.items():
        np.save(FOLDER / f"{name}.npy", array)
    for major in (2, 3):
        with open(FOLDER / f"f32_v{major}.npy", "wb") as file:
            np.lib.format.write_array(file, FLOATS.astype("<f4"), version=(major, 0))
    np.savez(FOLDER / "archive.npz", x=ARRAYS["vector"])
    (FOLDER / "pickle.pkl").write_bytes(pickle.dumps([1.0]))


if __name__ == "__main__":
    main()

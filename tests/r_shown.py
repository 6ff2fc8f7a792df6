"""What R shows of the simulated objects in oracles/r_objects."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

FOLDER = Path(__file__).parent / "oracles" / "r_objects"
SHOWN = json.loads((FOLDER / "shown.json").read_text(encoding="utf-8"))


def assert_as_shown(table, name):
    shown = SHOWN[name]
    np.testing.assert_array_equal(table.to_frame(), shown["counts"])
    assert list(table.feature_ids) == shown["features"]
    assert list(table.sample_ids) == shown["samples"]
    assert list(table.metadata) == list(shown["metadata"])
    for frame, part in ((table.metadata, "metadata"), (table.annotations, "annotations")):
        for heading, column in dict(shown[part]).items():
            _assert_column(frame[heading], **column)
    if shown["size_factors"] is None:
        assert table.size_factors is None
    else:
        np.testing.assert_allclose(table.size_factors, shown["size_factors"], rtol=1e-8)


def _assert_column(found, values, levels):
    assert (list(found.cat.categories) if found.dtype == "category" else []) == levels
    if found.dtype.kind == "f":
        np.testing.assert_allclose(found, np.array(values, float), rtol=1e-8)
    else:
        assert [None if pd.isna(value) else value for value in found] == values

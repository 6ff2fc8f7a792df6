import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from countfit import CountTable, InputError, limits
from countfit.io import as_table

COUNTS = np.array([[1, 0, 3], [0, 5, 6], [7, 8, 0], [2**40, 0, 0]])
FEATURES, SAMPLES = ["f1", "f2", "f3", "f4"], ["a", "b", "c"]
FRAME = pd.DataFrame(COUNTS, FEATURES, SAMPLES)
METADATA = pd.DataFrame({"group": ["z", "y", "x"]}, index=["c", "b", "a"])
LAYOUTS = [np.asfortranarray, sparse.csc_matrix, sparse.coo_array]


def dense(table):
    return table.counts.toarray() if sparse.issparse(table.counts) else table.counts


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layout_selection_and_pickling(layout):
    table = CountTable(layout(COUNTS.astype(float)), FEATURES, SAMPLES, METADATA)
    table = pickle.loads(pickle.dumps(table))
    assert "4 features × 3 samples" in repr(table)
    for choice in (["c", "a"], [2, 0]):
        part = table.select(features=np.array([True, False, True, False]), samples=choice)
        assert part.to_frame().to_numpy().tolist() == [[3, 1], [0, 7]]
        assert part.metadata["group"].to_dict() == {"c": "z", "a": "x"}
        assert part.counts.dtype == np.int64
        if layout is np.asfortranarray:
            assert part.counts.flags.c_contiguous
        else:
            assert isinstance(part.counts, sparse.csr_array)
            assert part.counts.has_canonical_format
    for choice in (["d"], [5], [], [0, 0]):
        with pytest.raises(InputError, match="sample"):
            table.select(samples=choice)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (-1, "Negative"),
        (np.nan, "Missing"),
        (2.5, "Fractional"),
        (np.inf, "limit"),
        (1e16, "limit"),
    ],
)
def test_bad_counts_name_their_cell(layout, value, problem):
    counts = COUNTS.astype(float)
    counts[2, 1] = value
    with pytest.raises(InputError, match=problem) as error:
        CountTable(layout(counts), FEATURES, SAMPLES)
    assert "feature 'f3' in sample 'b'" in str(error.value)


def test_sparse_input_is_left_as_it_was():
    given = sparse.csr_array((np.array([200, 0, 100], np.uint8), [1, 0, 1], [0, 3]), shape=(1, 2))
    table = CountTable(given)
    assert (table.counts.data.tolist(), given.data.tolist()) == ([300], [200, 0, 100])


def test_sparse_memory_follows_the_non_zeros():
    rng = np.random.default_rng(0)
    where = rng.integers(0, [[50_000], [20_000]], (2, 1_000_000), dtype=np.int32)
    cells = sparse.csr_array((np.ones(10**6, np.float32), tuple(where)), shape=(50_000, 20_000))
    tracemalloc.start()
    table = as_table(cells, samples_in="rows")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (table.shape, table.counts.sum()) == ((20_000, 50_000), 10**6)
    assert peak < 40 * cells.nnz


@pytest.mark.parametrize(
    ("transform", "kind"),
    [
        (lambda y: np.log2(y + 1), "logarithms"),
        (lambda y: y / y.sum(axis=0), "proportions"),
        (lambda y: (100 * y / y.sum(axis=0)).round(2), "percentages"),
        (lambda y: (1e6 * y / y.sum(axis=0)).round(1), "TPM or CPM"),
    ],
)
def test_rounding_does_not_make_counts(transform, kind):
    counts = np.random.default_rng(0).poisson(50, (40, 4))
    with pytest.raises(InputError, match=f"not counts.*{kind}"):
        as_table(transform(counts), round_counts=True)
    rounded = as_table(counts + 0.25, round_counts=True)
    assert np.array_equal(rounded.counts, counts)
    assert "Rounded 160" in rounded.notices[0]


@pytest.mark.parametrize(
    "data",
    [
        FRAME,
        FRAME.T,
        FRAME.astype("Int64"),
        FRAME.astype(object),
        FRAME.astype(str),
        FRAME.astype(pd.SparseDtype(int, 0)),
        FRAME.reset_index(),
        FRAME.rename_axis("gene").reset_index().astype({"gene": "string"}),
        FRAME.assign(symbol=list("wwyz"), Length=[900, 800, 700, 600], keep=True),
        FRAME.T.assign(age=[30, 40, 50]).rename_axis("sample").reset_index(),
        CountTable(FRAME),
    ],
)
@pytest.mark.parametrize("metadata", [METADATA, METADATA.rename_axis("lib").reset_index()])
def test_ids_decide(data, metadata):
    table = as_table(data, metadata=metadata)
    assert (list(table.feature_ids), list(table.sample_ids)) == (FEATURES, SAMPLES)
    assert np.array_equal(dense(table), COUNTS)
    assert table.metadata["group"].tolist() == ["x", "y", "z"]


@pytest.mark.parametrize("data", [COUNTS, COUNTS.tolist(), pd.DataFrame(COUNTS)])
def test_samples_without_ids_follow_the_metadata(data):
    assert list(as_table(data, metadata=METADATA).sample_ids) == ["c", "b", "a"]
    numbered = as_table(data, metadata=METADATA.reset_index(drop=True))
    assert numbered.metadata["group"].to_dict() == {"0": "z", "1": "y", "2": "x"}


def test_the_shape_never_decides():
    with pytest.raises(InputError, match="--samples-in rows"):
        as_table(COUNTS.T, metadata=METADATA)
    assert np.array_equal(as_table(COUNTS.T, metadata=METADATA, samples_in="rows").counts, COUNTS)


def test_numbers_as_ids_join_as_text():
    frame = pd.DataFrame(COUNTS, [3, 1, 2, 4], [1, 2, 3])
    table = as_table(frame, metadata=pd.DataFrame({"id": [3, 2, 1], "group": list("zyx")}))
    assert table.metadata["group"].to_dict() == {"1": "x", "2": "y", "3": "z"}


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (FRAME.set_axis(list("aab"), axis=1), {}, r"Duplicate sample ids: 'a' \(positions 1, 2\)"),
        (FRAME.set_axis(["1-Mar", "1-Mar", "x", "y"]), {}, "Duplicate feature ids: '1-Mar'.*dates"),
        (
            FRAME,
            {"metadata": METADATA.reindex(list("ccba")).assign(group=list("wzyx"))},
            "Duplicate sample.*disagree",
        ),
        (FRAME, {"metadata": METADATA.iloc[1:]}, "not in the metadata: 'c'"),
        (
            FRAME.astype("Int64").mask(FRAME == 5),
            {},
            "Missing count for feature 'f2' in sample 'b'",
        ),
        (np.ma.masked_equal(COUNTS, 5), {}, "Missing count"),
        (FRAME, {"layer": "counts"}, "only AnnData"),
        (FRAME, {"samples_in": "row"}, "'rows', 'columns'"),
        (COUNTS[0], {}, "features by samples"),
        (COUNTS[:0], {}, "empty"),
        ({"a": 1}, {}, "not a table of numbers"),
        (None, {}, "features by samples"),
        (sparse.csr_array((1, limits.MAX_SAMPLES + 1)), {}, "Too many samples"),
    ],
)
def test_refusals(data, options, message):
    with pytest.raises(InputError, match=message):
        as_table(data, **options)


def test_a_table_takes_other_counts_and_keeps_its_labels():
    table = CountTable([[1, 2], [3, 4]], ["a", "b"], ["x", "y"])
    other = table.with_counts(table.counts * 2)
    assert other.to_frame().to_dict("list") == {"x": [2, 6], "y": [4, 8]}
    assert list(other.feature_ids) == ["a", "b"]
    assert table.counts.sum() == 10

"""Real AnnData and PyDESeq2 objects."""

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import countfit as cf
from countfit._design.design import build_design
from countfit.io import as_table

COUNTS = np.random.default_rng(0).poisson(30, (6, 40))


@pytest.fixture(autouse=True)
def _write_the_strings_of_pandas_3():
    with anndata.settings.override(allow_write_nullable_strings=True):
        yield


def cells(layout=np.asarray):
    return anndata.AnnData(
        layout(COUNTS.astype(np.float32)),
        obs=pd.DataFrame({"group": list("aaabbb")}, index=[f"c{j}" for j in range(6)]),
        var=pd.DataFrame({"length": np.arange(40)}, index=[f"g{i}" for i in range(40)]),
    )


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_in_memory_backed_and_on_disk(tmp_path, layout):
    data, path = cells(layout), tmp_path / "cells.h5ad"
    data.write_h5ad(path)
    backed = anndata.read_h5ad(path, backed="r")
    for source, n in ((data, 6), (data[:4], 4), (backed, 6), (backed[:4], 4), (path, 6)):
        table = as_table(source)
        assert np.array_equal(table.to_frame().to_numpy(), COUNTS[:n].T)
        assert sparse.issparse(table.counts) == (layout is not np.asarray)
        assert table.metadata["group"].tolist() == list("aaabbb")[:n]
        assert table.annotations.loc["g7", "length"] == 7
    backed.file.close()


def test_layers(tmp_path):
    data = cells()
    data.layers["counts"], data.raw = data.X.copy(), data.copy()
    data.X = np.log1p(data.X)
    data.write_h5ad(tmp_path / "cells.h5ad")
    for source in (data, tmp_path / "cells.h5ad"):
        with pytest.raises(cf.InputError, match=r"not counts.*'counts', 'raw'.*--layer"):
            as_table(source)
        with pytest.raises(cf.InputError, match="no layer 'count'"):
            as_table(source, layer="count")
        for layer in ("counts", "raw"):
            assert np.array_equal(as_table(source, layer=layer).counts, COUNTS.T)


def test_metadata_adds_to_obs():
    extra = pd.DataFrame({"age": range(7)}, index=[f"c{j}" for j in range(6, -1, -1)])
    table = as_table(cells(), metadata=extra)
    assert table.metadata.loc["c0"].to_dict() == {"age": 6, "group": "a"}


@pytest.mark.parametrize("as_matrix", [False, True])
def test_deseq_data_set_brings_its_design_and_size_factors(as_matrix):
    from pydeseq2.dds import DeseqDataSet

    data = cells()
    expected = build_design("~ group", data.obs)
    design = (
        pd.DataFrame(expected.matrix, data.obs_names, expected.columns) if as_matrix else "~group"
    )
    dds = DeseqDataSet(counts=data.to_df(), metadata=data.obs, design=design, quiet=True, n_cpus=1)
    assert as_table(dds).size_factors is None
    dds.fit_size_factors()
    table = as_table(dds)
    assert np.array_equal(build_design(table.design, table.metadata).matrix, expected.matrix)
    assert np.array_equal(
        table.select(samples=[4, 1]).size_factors, dds.obs["size_factors"].iloc[[4, 1]]
    )


def test_deseq_data_set_brings_its_factors_by_gene():
    from pydeseq2.dds import DeseqDataSet

    dds = DeseqDataSet(adata=cells(), design="~group", quiet=True, n_cpus=1)
    dds.fit_size_factors()
    dds.layers["normalization_factors"] = factors = 1.0 + np.arange(dds.X.size).reshape(dds.shape)
    assert np.array_equal(as_table(dds).size_factors, factors.T)

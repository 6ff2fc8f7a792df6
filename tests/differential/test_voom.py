import numpy as np
import pytest
from numpy.testing import assert_allclose
from pipeline_cases import TABLES, beside_r

from countfit._differential.voom import voom


@pytest.mark.parametrize("table", TABLES)
def test_voom_matches_limma(table):
    ours, real, shared = beside_r(voom, table)
    assert shared == 1
    assert_allclose(ours["statistic"], real["statistic"], rtol=1e-3, atol=1e-3)
    assert_allclose(np.log(ours["pvalue"]), np.log(real["pvalue"]), rtol=1e-3, atol=1e-3)
    effects = real["effect"] if TABLES[table] == 1 else np.nan
    assert_allclose(ours["log2_fold_change"], effects, rtol=1e-3, atol=1e-3)

import pickle

import numpy as np
import pandas as pd
import pytest

from countfit import InputError
from countfit._design.design import build_design


@pytest.fixture
def metadata():
    return pd.DataFrame(
        {
            "condition": list("aabbaabb"),
            "body-site": pd.array(["gut", "skin"] * 4, dtype="string"),
            "cell type": pd.Categorical(list("yyyyxxxx"), categories=list("zyx")),
            "batch": pd.array([1, 1, 1, 2, 2, 2, 3, 3], dtype="Int64"),
            "dose.mg": [0.5, 1.25, 2, 4.5, 8, 3, 7, 11],
            "scale": [True, False, False, True, True, True, False, True],
        },
        index=[f"s{j}" for j in range(8)],
    )


def test_one_way(metadata):
    design = pickle.loads(pickle.dumps(build_design("~ condition", metadata)))
    assert design.matrix.tolist() == [[1, c == "b"] for c in metadata["condition"]]
    assert design.columns == ("Intercept", "condition[T.b]")
    assert design.terms == {"Intercept": [0], "condition": [1]}
    assert design.patterns.tolist() == [0, 0, 1, 1, 0, 0, 1, 1]
    assert (design.n_patterns, design.one_way, list(design.variables)) == (2, True, ["condition"])


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        ("~ 1", []),
        ("body-site", ["body-site[T.skin]"]),
        ("~ `body-site` + Q('cell type')", ["body-site[T.skin]", "cell type[T.x]"]),
        ("~ cell type + scale", ["cell type[T.x]", "scale[T.True]"]),
        ("~ factor(batch)", ["C(batch)[T.2]", "C(batch)[T.3]"]),
        ("~ C(condition, Treatment('b'))", ["C(condition, Treatment('b'))[T.a]"]),
        ("~ C(condition, levels=['b', 'a'])", ["C(condition, levels=['b', 'a'])[T.a]"]),
        ("~ scale(dose.mg) + I(dose.mg^2)", ["scale(dose.mg)", "I(dose.mg ** 2)"]),
        ("~ poly(dose.mg, 2)", ["poly(dose.mg, 2)[1]", "poly(dose.mg, 2)[2]"]),
    ],
)
def test_formulas(metadata, formula, columns):
    assert build_design(formula, metadata).columns == ("Intercept", *columns)


@pytest.mark.parametrize("name", ["log", "log2", "log10", "log1p", "sqrt", "exp"])
def test_functions(metadata, name):
    matrix = build_design(f"~ {name}(dose.mg + 1)", metadata).matrix
    np.testing.assert_allclose(matrix[:, 1], getattr(np, name)(metadata["dose.mg"] + 1))


@pytest.mark.parametrize(
    "formula", ["~ bs(dose.mg, df=3)", "~ 0 + cr(dose.mg, df=4)", "~ condition * body-site"]
)
def test_splines_and_interactions(metadata, formula):
    assert build_design(formula, metadata).matrix.shape == (8, 4)


@pytest.mark.parametrize(
    "formula",
    [
        "~ I(open({path!r}, 'w'))",
        "~ {{__import__('pathlib').Path({path!r}).touch()}}",
        "~ np.save({path!r}, batch)",
        "~ I(batch.to_csv({path!r}))",
        "~ C(batch, [open({path!r}, 'w') for _ in 'a'])",
        "~ `open({path!r}, 'w')`",
        "~ I(9 ** (9 * 9 * 9 * 9 * 9 * 9 * 9 * 9 * 9))",
        "~ poly(batch, 1000000000)",
    ],
)
def test_a_formula_runs_no_code(metadata, tmp_path, formula):
    with pytest.raises(InputError):
        build_design(formula.format(path=str(tmp_path / "made")), metadata)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "change", "message"),
    [
        ("~ conditon", {}, "'conditon' may be 'condition'"),
        ("~ log(dose)", {}, "'dose', which is not a column"),
        ("y ~ condition", {}, "right-hand side"),
        ("~ condition + (1 | batch)", {}, "random effect"),
        ("~ condition +", {}, "Cannot use the formula"),
        ("~ log(condition)", {}, "Cannot use the formula"),
        ("~ .", {}, "Name the columns"),
        ("~ 0", {}, "no columns"),
        ("~ log(batch - 1)", {}, "infinite.*'s0', 's1', 's2'"),
        ("~ C(dose.mg)", {}, "no residual degrees of freedom"),
        ("~ condition + x", {"x": list("ppqqppqq")}, r"'condition\[T.b\]', 'x\[T.q\]' determine"),
        ("~ x", {"x": ["a", "b", None, *"ababa"]}, "'x' is missing for the samples 's2'"),
        ("~ C(x)", {"x": [1, 2, 1, np.nan, 1, 2, 1, 2]}, "'x' is missing for the samples 's3'"),
        ("~ x", {"x": [*"1234123", "n.d."]}, "numbers, but 'n.d.' for the samples 's7'"),
        ("~ x", {"x": [*"aaaabbb", "B"]}, r"almost alike: 'B', 'b'.*C\(x\)"),
        ("~ C(x, levels=['a', 'b'])", {"x": list("aaabbbcc")}, "'c'"),
    ],
)
def test_refusals(metadata, formula, change, message):
    with pytest.raises(InputError, match=message):
        build_design(formula, metadata.assign(**change))


def test_notices(metadata):
    assert "C(x)" in build_design("~ x", metadata.assign(x=metadata["batch"])).notices[0]
    assert not build_design("~ C(batch) + dose.mg", metadata).notices
    constant = build_design("~ x", metadata.assign(x="same"))
    assert (list(constant.terms), len(constant.notices)) == (["Intercept"], 1)


@pytest.mark.parametrize(("scale", "shift"), [(1e7, 0), (1e-9, 0), (1, 1e9), (1e200, 0)])
def test_rank_is_free_of_scale(metadata, scale, shift):
    metadata["x"] = metadata["dose.mg"] * scale + shift
    assert build_design("~ condition + x", metadata).matrix.shape == (8, 3)
    with pytest.raises(InputError, match=r"confounded.*'x', 'dose\.mg'"):
        build_design("~ condition + x + dose.mg", metadata)


def test_too_many_columns_are_refused_before_they_are_built():
    metadata = pd.DataFrame({"id": [f"cell{j}" for j in range(50_000)]})
    with pytest.raises(InputError, match="Too many design columns"):
        build_design("~ id", metadata)


def test_matrices(metadata):
    expected = build_design("~ dose.mg", metadata)
    frame = pd.DataFrame(expected.matrix, metadata.index, ["one", "dose"])
    for given in (frame.iloc[::-1], frame.to_numpy(), expected):
        np.testing.assert_array_equal(build_design(given, metadata).matrix, expected.matrix)
    with pytest.raises(InputError, match="7 rows"):
        build_design(frame.to_numpy()[1:], metadata)
    with pytest.raises(InputError, match="not in the design: 's0'"):
        build_design(frame.iloc[1:], metadata)


@pytest.mark.parametrize(
    "formula", ["~ 1", "~ dose", "~ a b + dose + 1 + a b", "flag + one + kind"]
)
def test_a_sum_of_columns_is_what_formulaic_makes_of_it(formula):
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame(
        {
            "dose": rng.integers(1000, size=30),
            "a b": rng.choice(["z", "a:b", "é"], 30),
            "flag": rng.random(30) < 0.5,
            "one": "same",
            "kind": pd.Categorical(rng.choice([3, 1, 2], 30), [3, 2, 1, 0]),
        }
    )
    ours, theirs = (build_design(text, sheet) for text in (formula, f"{formula} + (1)"))
    np.testing.assert_array_equal(ours.matrix, theirs.matrix)
    pd.testing.assert_frame_equal(ours.variables, theirs.variables)
    for part in ("columns", "terms", "term_variables", "notices"):
        assert getattr(ours, part) == getattr(theirs, part)

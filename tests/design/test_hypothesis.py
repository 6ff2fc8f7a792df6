import numpy as np
import pandas as pd
import pytest

from countfit import InputError
from countfit._design.comparison import comparison_of
from countfit._design.hypothesis import has_term, hypothesis_of
from countfit._design.study import prepare

RNG = np.random.default_rng(0)
SHEET = pd.DataFrame(
    {
        "group": list("abc") * 8,
        "sex": list("fffmmm") * 4,
        "batch": np.repeat(list("wxyz"), 6),
        "dose": np.tile([0, 0, 10, 2.5, 10, 2.5, 0, 10], 3),
        "age": RNG.uniform(20, 70, 24),
        "ill": RNG.permutation([0, 1] * 12),
    },
    index=[f"s{j}" for j in range(24)],
)
COUNTS = RNG.poisson(30, (40, 24))
EFFECTS = SHEET["group"].map({"a": 1.0, "b": 3.0, "c": 8.0}) + 0.1 * SHEET["age"]


def study_of(design, counts=COUNTS):
    return prepare(counts, design, {"metadata": SHEET})


def effect(hypothesis, response):
    return np.linalg.lstsq(hypothesis.matrix, response)[0][-1]


def rank(*parts):
    return np.linalg.matrix_rank(np.column_stack(parts))


CODINGS = ["group", "0 + group", "C(group, Sum)", "C(group, Treatment('c'))"]


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize(
    ("contrast", "expected"), [(("b", "a"), 2), (("a", "b"), -2), (("c", "b"), 5)]
)
def test_a_contrast_is_numerator_less_denominator(coding, contrast, expected):
    study = study_of(f"~ {coding} + age + sex")
    found = hypothesis_of(study, contrast=contrast)
    assert (found.term, found.n_tested, found.contrast) == ("group", 1, contrast)
    assert effect(found, EFFECTS) == pytest.approx(expected)
    assert rank(found.matrix, study.design.matrix) == found.matrix.shape[1] == 5
    assert set(found.matrix[:, -1]) == {0, 1}
    assert list(found.groups.categories[:2]) == [contrast[1], contrast[0]]


@pytest.mark.parametrize(
    ("design", "term", "reduced", "n_tested"),
    [
        *((f"~ {coding} + sex", "group", "~ sex", 2) for coding in CODINGS),
        ("~ group * sex", "sex:group", "~ group + sex", 2),
        ("~ 0 + group:sex", None, "~ 1", 5),
        ("~ sex + bs(age, df=4)", None, "~ sex", 4),
        ("~ 0 + cr(age, df=4)", None, "~ 1", 3),
        ("~ age + I(age^2) + sex", "age", "~ sex", 2),
        ("~ age + I(age^2) + sex", "I(age^2)", "~ age + sex", 1),
        ("~ sex * age", "sex:age", "~ sex + age", 1),
        ("~ factor(dose) + sex", "factor(dose)", "~ sex", 2),
    ],
)
def test_the_null_is_the_design_without_the_term(design, term, reduced, n_tested):
    found, expected = hypothesis_of(study_of(design), term), study_of(reduced).design.matrix
    assert found.n_tested == n_tested
    assert rank(found.null, expected) == found.null.shape[1] == expected.shape[1]


@pytest.mark.parametrize(
    ("design", "options", "words"),
    [
        ("~ batch + sex", {}, "sex: m against f, adjusted for batch; a positive effect means "),
        ("~ C(sex, Treatment('m'))", {}, "f against m; a positive effect means higher in f"),
        ("~ C(sex, levels=['m', 'f'])", {}, "f against m"),
        ("~ ill", {}, "ill: 1 against 0"),
        ("~ C(dose)", {"contrast": (10, "2.50")}, "dose: 10 against 2.5"),
        ("~ group + sex", {"contrast": ("group", "c", "a")}, "group: c against a"),
        ("~ group", {}, "any difference among 'a', 'b', 'c'"),
        ("~ log(age)", {}, "each unit of log(age)"),
        ("~ group * sex", {}, "m against f, where group is a"),
        ("~ C(group, Sum) * sex", {}, "m against f, averaged over group"),
        ("~ center(age) * sex", {}, "where center(age) is 0"),
        ("~ sex * age", {"term": "sex:age"}, "one unit of age rises with sex m (against f)"),
    ],
)
def test_descriptions(design, options, words):
    assert words in hypothesis_of(study_of(design), **options).describe()


def test_a_main_effect_beside_its_interaction_is_at_the_reference():
    response = (SHEET["sex"] == "m") * SHEET["group"].map({"a": 1, "b": 4, "c": 10})
    for coding, expected in (("group", 1), ("C(group, Treatment('b'))", 4), ("C(group, Sum)", 5)):
        found = hypothesis_of(study_of(f"~ {coding} * sex"))
        assert effect(found, response) == pytest.approx(expected)


def test_a_design_matrix():
    cells = pd.get_dummies(SHEET["group"]).astype(float).assign(age=SHEET["age"])
    study = study_of(cells)
    assert effect(hypothesis_of(study), EFFECTS) == pytest.approx(0.1)
    found = comparison_of(study, contrast=("c", "b")).hypothesis
    assert effect(found, EFFECTS) == pytest.approx(5)
    assert list(found.groups[:3]) == ["(other)", "b", "c"]
    with pytest.raises(InputError, match="no intercept"):
        hypothesis_of(study, "c")
    found = hypothesis_of(study_of(cells.assign(a=1)), "c")
    assert (effect(found, EFFECTS), found.contrast) == (pytest.approx(7), ("1", "0"))


def test_blocks_are_the_other_factors():
    blocks = hypothesis_of(study_of("~ batch + age + sex + group")).blocks
    assert blocks.tolist() == np.repeat(range(8), 3).tolist()


@pytest.mark.parametrize(
    ("design", "options", "message"),
    [
        ("~ 1", {}, "needs groups"),
        ("~ group", {"term": "grop"}, "'grop' may be 'group'"),
        ("~ group", {"contrast": ("a", "d")}, "level 'd' of 'group'"),
        ("~ group", {"contrast": ("a", "a")}, "different levels"),
        ("~ group", {"contrast": "ab"}, "two levels"),
        ("~ age", {"contrast": (30, 40)}, r"C\(age\)"),
        ("~ group + batch", {}, 'term="group"'),
    ],
)
def test_refusals(design, options, message):
    with pytest.raises(InputError, match=message):
        hypothesis_of(study_of(design), **options)


def test_has_term():
    assert (has_term(study_of("~ 1")), has_term(study_of("~ age"))) == (False, True)


def test_a_subset_drops_the_columns_that_lost_their_samples():
    study = study_of("~ sex + group")
    part = study.select(np.arange(5), (SHEET["group"] != "a").to_numpy())
    assert part.table.shape == (5, 16)
    assert part.design.columns == ("Intercept", "sex[T.m]", "group[T.c]")
    assert part.design.terms == {"Intercept": [0], "sex": [1], "group": [2]}
    assert np.array_equal(part.size_factors, study.size_factors[SHEET["group"] != "a"])
    assert hypothesis_of(part).contrast == ("c", "b")
    assert study.select(np.arange(40), np.ones(24, dtype=bool)) is study


def test_a_subset_does_not_hide_confounding():
    part = study_of("~ sex + batch").select(samples=np.r_[0:3, 9:12])
    with pytest.raises(InputError, match="confounded"):
        hypothesis_of(part, "sex")


def test_a_comparison_leaves_out_empty_samples():
    found = comparison_of(study_of("~ sex", COUNTS * (np.arange(24) != 1)))
    assert found.study.table.shape[1] == len(found.hypothesis.matrix) == 23
    assert found.units[:3].tolist() == [0, -1, 1]


def test_nothing_beside_a_study_is_ignored():
    study = study_of("~ sex")
    assert prepare(study, None, {}) is study
    for design, options in (("~ age", {}), (None, {"min_total": 5})):
        with pytest.raises(InputError, match="its own design and options"):
            prepare(study, design, options)

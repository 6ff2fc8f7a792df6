"""The fitter and the sampler, against MASS::glm.nb, mpmath and SciPy."""

from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

from countfit._base.runner import Work
from countfit._design.layout import Layout
from countfit._model.genewise import draw, fit_features

ORACLES = Path(__file__).parents[1] / "oracles" / "fit"
WORK = Work()


def layout_of(matrix, sizes):
    rows, patterns = np.unique(np.asarray(matrix, float), axis=0, return_inverse=True)
    return Layout(rows, patterns.ravel().astype(np.int64), np.asarray(sizes, float))


def means(fits, layout):
    return fits.rates[:, layout.patterns] * layout.sizes


def exact_loglik(y, mu, phi):
    with mpmath.workdps(60):
        r, total = 1 / mpmath.mpf(phi or 1e-35), 0
        for count, mean in zip(map(int, y), map(mpmath.mpf, mu), strict=True):
            total += mpmath.loggamma(count + r) - mpmath.loggamma(r) - mpmath.loggamma(count + 1)
            total -= r * mpmath.log1p(mean / r) + (count and count * mpmath.log1p(r / mean))
        return float(total)


@pytest.mark.parametrize(
    "name", ["three_against_three", "three_groups", "two_factors", "covariate", "sparse"]
)
def test_fits_match_glm_nb_and_are_never_worse(name):
    design = pd.read_csv(ORACLES / f"{name}.design.tsv.gz", sep="\t")
    peer = pd.read_csv(ORACLES / f"{name}.features.tsv.gz", sep="\t")
    counts = peer.filter(regex=r"^y\d").to_numpy(np.int64)
    fits = fit_features(counts, layout_of(design.iloc[:, 1:], design["size"]), WORK, errors=True)
    assert fits.converged.all()
    # R's dnbinom loses digits near the Poisson limit.
    assert np.all(fits.loglik >= peer["loglik"] - np.where(peer["phi"] < 1e-7, 1e-6, 1e-8))
    same = ((peer["converged"] == 1) & (peer["phi"] > 1e-7) & (fits.rates > 0).all(1)).to_numpy()
    assert same.mean() > 0.7
    np.testing.assert_allclose(fits.phi[same], peer["phi"][same], rtol=1e-5)
    np.testing.assert_allclose(fits.coef[same], peer.filter(like="coef")[same], rtol=1e-5)
    np.testing.assert_allclose(fits.se[same], peer.filter(regex=r"^se\d")[same], rtol=1e-5)


@pytest.mark.parametrize("mean", [0.3, 40, 1e6, 1e13])
@pytest.mark.parametrize("phi", [0, 1e-15, 1e-7, 0.1, 0.2, 30])
def test_likelihood_keeps_its_digits(mean, phi):
    layout = layout_of(np.ones((12, 1)), np.geomspace(0.5, 2, 12))
    counts = draw(np.array([[mean]]), np.array([phi]), layout, 5, WORK)
    counts[0, 0] += 1
    fits = fit_features(counts, layout, WORK, phi=np.array([phi]))
    exact = exact_loglik(counts[0], means(fits, layout)[0], phi)
    assert fits.loglik[0] == pytest.approx(exact, abs=1e-7)


DESIGNS = {
    "one-way": [[1, i % 2] for i in range(8)],
    "blocked": [[1, i % 2, i // 4] for i in range(8)],
    "continuous": [[1, 1e7 * i] for i in range(8)],
}
count = st.one_of(st.just(0), st.integers(0, 30), st.integers(0, 10**4), st.integers(0, 2**40))


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(count, min_size=8, max_size=8), st.sampled_from(list(DESIGNS)))
def test_any_counts_reach_a_maximum(y, design):
    layout = layout_of(DESIGNS[design], np.geomspace(0.3, 3, 8)[[3, 0, 6, 1, 7, 4, 2, 5]])
    fits = fit_features(np.array([y]), layout, WORK)
    assert fits.converged[0]
    grid = np.append(0, np.geomspace(1e-6, 100, 25))
    held = fit_features(np.tile(y, (len(grid), 1)), layout, WORK, phi=grid)
    assert fits.loglik[0] >= np.nanmax(held.loglik) - 1e-6
    from_coef = np.exp(layout.rows @ fits.coef[0])
    np.testing.assert_allclose(from_coef, fits.rates[0], rtol=1e-6, atol=1e-6)


def test_separated_zeros_have_mean_zero_and_leave_the_rest_alone():
    sizes = np.geomspace(0.5, 2, 12)
    matrix = np.array([[1, i % 2, i // 4 == 1, i // 4 == 2] for i in range(12)])
    y = np.array([[0, 0, 0, 0, 5, 19, 2, 40, 11, 8, 30, 3]])
    layout = layout_of(matrix, sizes)
    fits = fit_features(y, layout, WORK)
    rest = layout_of(matrix[4:, [0, 1, 3]], sizes[4:])
    alone = fit_features(y[:, 4:], rest, WORK)
    assert np.all(means(fits, layout)[0, :4] == 0)
    np.testing.assert_allclose(means(fits, layout)[:, 4:], means(alone, rest), rtol=1e-7)
    assert fits.phi[0] == pytest.approx(alone.phi[0], rel=1e-7)


def test_a_fit_depends_neither_on_its_neighbours_nor_on_storage():
    layout = layout_of([[1, i % 2] for i in range(300)], np.geomspace(0.1, 10, 300))
    rates = np.geomspace(0.01, 500, 21)[:, None] * [1, 2]
    counts = draw(rates, np.geomspace(30, 0.01, 21), layout, 1, WORK)
    together = fit_features(counts, layout, WORK)
    for i in range(len(counts)):
        alone = fit_features(sparse.csr_array(counts[[i]]), layout, WORK)
        assert (alone.phi[0], alone.loglik[0]) == (together.phi[i], together.loglik[i])


@pytest.mark.parametrize("mean", [0.01, 0.4, 5, 15.9, 30, 300, 1e5, 1e9])
@pytest.mark.parametrize("phi", [0, 1e-8, 0.05, 0.9, 1.1, 30])
def test_draws_follow_the_distribution(mean, phi):
    layout = layout_of(np.ones((2000, 1)), np.ones(2000))
    y = draw(np.full((100, 1), mean), np.full(100, phi), layout, 3, WORK).ravel()
    law = stats.poisson(mean) if phi == 0 else stats.nbinom(1 / phi, 1 / (1 + phi * mean))
    tails = np.geomspace(2e-4, 0.02, 4)
    edges = np.unique(law.ppf([*tails, *np.linspace(0.03, 0.97, 30), *(1 - tails)]))
    edges = edges[law.sf(edges) > 4e-5]
    expected = len(y) * np.diff([0, *law.cdf(edges), 1])
    observed = np.bincount(np.searchsorted(edges, y), minlength=len(expected))
    assert stats.chisquare(observed, expected).pvalue > 1e-4


@pytest.mark.parametrize("scale", [0.02, 20])
def test_each_sample_is_drawn_at_its_own_mean_and_independently(scale):
    layout = layout_of([[1, i % 2] for i in range(200)], np.geomspace(0.2, 5, 200))
    rates = np.tile([scale, 3 * scale], (5000, 1))
    y = draw(rates, np.full(5000, 0.5), layout, 2, WORK, sparse=True).toarray()
    mu = rates[0, layout.patterns] * layout.sizes
    z = (y.mean(axis=0) - mu) / np.sqrt((mu + 0.5 * mu**2) / len(y))
    assert stats.kstest(z, "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(y[:, -20:].T) - np.eye(20)).max() < 0.06


def blocked_matrix(kind, subjects=12):
    """Indicators of subjects with three samples each, and other columns on either side."""
    subject, visit = np.divmod(np.arange(3 * subjects), 3)
    blocks, one, age = np.eye(subjects)[subject], np.ones_like(visit), 50 + np.cos(subject + visit)
    columns = {
        "subjects alone": [one, blocks[:, 1:]],
        "no intercept": [blocks, visit == 1],
        "crossed": [one, visit == 1, blocks[:, 1:], visit == 2],
        "covariate": [age, one, blocks[:, 1:], visit == 1, (visit == 1) * (subject % 2)],
    }
    return np.column_stack(columns[kind]).astype(float)


@pytest.mark.parametrize("kind", ["subjects alone", "no intercept", "crossed", "covariate"])
def test_eliminating_blocks_gives_what_dense_algebra_gives(kind):
    x, rng = blocked_matrix(kind), np.random.default_rng(3)
    layout = layout_of(x, rng.uniform(0.5, 2, len(x)))
    counts, phi = 1 + rng.negative_binomial(3, 0.1, (9, len(x))), np.geomspace(0.01, 2, 9)
    fits = fit_features(counts, layout, WORK, phi=phi, errors=True)
    mu = means(fits, layout)
    np.testing.assert_allclose(np.exp(fits.coef @ x.T) * layout.sizes, mu, rtol=1e-10)
    np.testing.assert_allclose((counts - mu) / (1 + phi[:, None] * mu) @ x, 0, atol=1e-7)
    information = np.einsum("fn,np,nq->fpq", mu / (1 + phi[:, None] * mu), x, x)
    variances = np.diagonal(np.linalg.inv(information), axis1=1, axis2=2)
    np.testing.assert_allclose(fits.se**2, variances, rtol=1e-8)

    def adjusted(phi):
        held = fit_features(counts, layout, WORK, phi=phi)
        weights = 1 / (1 / means(held, layout) + phi[:, None])
        return held.loglik - np.linalg.slogdet(np.einsum("fn,np,nq->fpq", weights, x, x))[1] / 2

    best = fit_features(counts, layout, WORK, method="apl").phi
    assert np.all(adjusted(best) > np.maximum(adjusted(best * 1.001), adjusted(best / 1.001)))


@pytest.mark.parametrize("design", ["one-way", "blocked"])
def test_a_least_mean_gives_the_fixed_point_of_reweighted_least_squares(design):
    x, sizes = np.array(DESIGNS[design], float), np.geomspace(0.5, 2, 8)
    counts = np.random.default_rng(4).negative_binomial(0.5, 0.3, (60, 8))
    counts[:10, ::2], counts[:, 1] = 0, counts[:, 1] + 1
    layout, phi = layout_of(x, sizes), np.full(60, 0.7)
    fits = fit_features(counts, layout, WORK, phi=phi, errors=True, least_mean=0.5)
    assert fits.converged.all()
    for y, coef, se in zip(counts, fits.coef, fits.se, strict=True):
        mu = np.maximum(sizes * np.exp(x @ coef), 0.5)
        weighted = x.T * mu / (1 + 0.7 * mu)
        covariance = np.linalg.inv(weighted @ x)
        step = covariance @ weighted @ (np.log(mu / sizes) + y / mu - 1)
        np.testing.assert_allclose(coef, step, atol=1e-6)
        np.testing.assert_allclose(se**2, np.diag(covariance), rtol=1e-8)


def test_subjects_without_reads_leave_the_others_alone():
    x, rng = blocked_matrix("crossed", subjects=200), np.random.default_rng(5)
    counts, sizes = rng.negative_binomial(2, 0.5, (3, 600)), 1e12 * rng.uniform(0.5, 2, 600)
    counts[:, ::3] += 1
    counts[:, :150] = 0
    layout = layout_of(x, sizes)
    fits = fit_features(counts, layout, WORK, method="apl", errors=True)
    rest = layout_of(blocked_matrix("crossed", subjects=150), sizes[150:])
    alone = fit_features(counts[:, 150:], rest, WORK, method="apl", errors=True)
    assert np.all(means(fits, layout)[:, :150] == 0)
    np.testing.assert_allclose(np.exp(fits.coef @ x.T) * sizes, means(fits, layout), atol=1e-8)
    np.testing.assert_allclose(fits.phi, alone.phi, rtol=1e-5)
    np.testing.assert_allclose(fits.coef[:, -1], alone.coef[:, -1], rtol=1e-5)
    np.testing.assert_allclose(fits.se[:, -1], alone.se[:, -1], rtol=1e-5)

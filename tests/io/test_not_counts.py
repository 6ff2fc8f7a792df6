"""Tables, rows and columns that are not counts, and ordinary ones that only look odd."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import countfit as cf
from countfit.io import as_table

FILES = Path(__file__).parent / "files"


def simulated(m=600, n=6, seed=0, level=4):
    rng = np.random.default_rng(seed)
    means = rng.lognormal(level, 2.5, (m, 1)) * rng.uniform(0.5, 2, n)
    counts = rng.poisson(means * rng.gamma(10, 0.1, (m, n)))
    return pd.DataFrame(counts, [f"g{i}" for i in range(m)], [f"s{j}" for j in range(n)])


RNG = np.random.default_rng(1)
GENES, TAXA, TINY = simulated(), simulated(level=-2), simulated(6, 4, seed=3)
LENGTHS = RNG.lognormal(7.5, 0.7, len(GENES)).astype(int)
CPM = GENES / GENES.sum() * 1e6
FPKM = CPM.div(LENGTHS / 10, axis=0).round(3)


def with_row(frame, name, values, first=False):
    row = pd.DataFrame([list(values)], [name], frame.columns)
    return pd.concat([row, frame] if first else [frame, row])


def rarefied(frame, depth):
    return frame.apply(lambda sample: RNG.multinomial(depth, sample / sample.sum()))


@pytest.fixture(params=["file", "frame"])
def read_frame(request, save):
    def read(frame, **options):
        source = save(frame.to_csv(sep="\t")) if request.param == "file" else frame
        return cf.read_counts(source, **options)

    return read


@pytest.mark.parametrize("options", [{}, {"round_counts": True}])
@pytest.mark.parametrize(
    ("name", "shape", "total"),
    [
        ("bracken.tsv", (4, 2), 3000),
        ("counts_beside_fpkm.tsv", (4, 3), 4852),
        ("extra_rows.tsv", (4, 4), 6508),
        ("lineages_in_columns.csv", (4, 3), 60),
        ("peaks.tsv", (4, 3), 243),
        ("peaks_no_header.bed", (4, 3), 243),
        ("compressed.count_table", (3, 3), 492),
    ],
)
def test_only_the_counts_are_read(read, name, shape, total, options):
    table = read(FILES / name, **options)
    assert (table.shape, table.counts.sum()) == (shape, total)


@pytest.mark.parametrize("options", [{}, {"round_counts": True}])
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("percent_by_rank.tsv", "not counts.*percentages"),
        ("rounded_cpm.tsv", "not counts.*sums to 1,000,000"),
        ("unknown_number_column.tsv", "'Exonic.gene.sizes' do not go with"),
        ("blank_is_zero.tsv", "--missing-as-zero"),
    ],
)
def test_refusals(read, name, message, options):
    with pytest.raises(cf.InputError, match=message) as error:
        read(FILES / name, **options)
    assert "--round-counts" not in str(error.value)


@pytest.mark.parametrize(
    ("name", "options", "shape", "total"),
    [
        ("blank_is_zero.tsv", {"missing_as_zero": True}, (4, 3), 99),
        ("unknown_number_column.tsv", {"annotation_columns": "Exonic.gene.sizes"}, (6, 4), 6548),
        ("unknown_number_column.tsv", {"as_is": True}, (6, 5), 19003),
        ("rounded_cpm.tsv", {"as_is": True}, (4, 4), 4000002),
    ],
)
def test_the_way_out(read, name, options, shape, total):
    table = read(FILES / name, **options)
    assert (table.shape, table.counts.sum()) == (shape, total)


def by_rank(percent):
    """MetaPhlAn's layout, where not every read is classified down to the last rank."""
    kingdoms = pd.DataFrame([percent.sum() * 0.9, percent.sum() * 0.1], ["k__B", "UNCLASSIFIED"])
    return pd.concat([kingdoms, (percent * RNG.uniform(0.6, 0.9, 6)).rename("k__B|p__{}".format)])


NOT_COUNTS = {
    "rounded CPM": CPM.round().astype(int),
    "truncated CPM": CPM.astype(int),
    "rounded percentages": (100 * TAXA / TAXA.sum())
    .nlargest(5, "s0")
    .pipe(lambda top: (100 * top / top.sum()).round()),
    "per ten thousand": (CPM / 100).round(3),
    "filtered CPM": (TAXA / TAXA.sum() * 1e6).iloc[:300].round(2),
    "divided by size factors": GENES / RNG.uniform(0.5, 2, 6),
    "FPKM": FPKM,
    "named FPKM": (TINY * 1.37).add_suffix("_FPKM"),
    "percentages by rank": by_rank(CPM.iloc[:5] / CPM.iloc[:5].sum() * 100),
    "proportions in rows": (TINY / TINY.sum()).T,
    "ranks without lineages": pd.DataFrame({"a": [100, 60.5, 39.5], "b": [100, 30.2, 69.8]}),
    "filtered proportions": (TINY / TINY.sum()).iloc[1:] / 2,
    "presences": (TAXA > 0).astype(int),
}


@pytest.mark.parametrize("kind", NOT_COUNTS)
def test_rounding_admits_only_counts(read_frame, kind):
    with pytest.raises(cf.InputError, match="not counts"):
        read_frame(NOT_COUNTS[kind], round_counts=True)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("kind", ["rounded CPM", "FPKM", "divided by size factors", "presences"])
def test_matrices_are_judged_too(kind, layout):
    with pytest.raises(cf.InputError, match="not counts"):
        as_table(layout(NOT_COUNTS[kind].to_numpy()), round_counts=True)


def test_a_file_named_as_rates(save):
    with pytest.raises(cf.InputError, match="not counts"):
        cf.read_counts(save((TINY + 0.37).to_csv(), "genes.fpkm.csv"), round_counts=True)


BESIDE = {
    "suffix": GENES.join(FPKM.add_suffix(".scaled")),
    "two units": GENES.join(FPKM.add_prefix("FPKM ")).join(CPM.add_prefix("TPM ")),
    "interleaved": GENES.join((CPM / 1e6).add_suffix("_share")).sort_index(axis=1),
    "rounded": GENES.join(CPM.round().astype(int).add_suffix("_CPM")),
    "id": GENES.assign(homologene_id=RNG.integers(1, 9999, len(GENES))),
    "covariate above": with_row(GENES, "dose (mg)", [0, 0, 5, 5, 20, 20], first=True),
    "covariate with a unit": with_row(GENES, "dose_mg", [0, 0, 1, 1, 5, 5]),
    "covariate within": pd.concat([with_row(GENES[:9], "time", range(6)), GENES[9:]]),
    "percent signs": GENES.join((CPM / 1e4).add_suffix(" %")),
    "ages below": with_row(GENES, "Age", [34, 51, 29, 66, 45, 38]),
    "fractional covariate": with_row(GENES, "RIN", [7.5, 8.1, 9.2, 6.6, 8.8, 9.1]),
    "tallies": with_row(with_row(GENES, "Mapped reads", GENES.sum() + 99), "nReads", [10**8] * 6),
}


@pytest.mark.parametrize("kind", BESIDE)
def test_what_stands_beside_the_counts_is_left_out(read_frame, kind):
    assert read_frame(BESIDE[kind]).to_frame().equals(GENES)


def test_rates_beside_estimated_counts(read_frame):
    frame = (GENES + 0.25).add_suffix("_reads").join(CPM.add_suffix("_TPM"))
    assert np.array_equal(read_frame(frame, round_counts=True).counts, GENES)


DOUBTFUL = {
    "lengths": GENES.assign(odd=LENGTHS),
    "lengths beside taxa": TAXA.assign(odd=LENGTHS),
    "lengths beside one sample": GENES[["s0"]].assign(odd=LENGTHS),
    "ids": GENES.assign(odd=RNG.choice(10**6, len(GENES), replace=False) ** 2 // 10**4),
    "positions": GENES.assign(odd=LENGTHS.cumsum(), other=LENGTHS.cumsum() + 500),
    "percent GC": GENES.assign(odd=RNG.integers(30, 70, len(GENES))),
    "few ids": TINY.assign(odd=[2479767, 8160, 13510, 56200, 9606, 10090]),
    "fractions": GENES.assign(odd=RNG.random(len(GENES))),
    "a design": with_row(GENES, "odd", [0, 0, 0, 48, 48, 48]),
    "a total": with_row(GENES, "odd one", GENES.sum() * 2),
    "a total in one word": with_row(GENES, "odd", GENES.sum() * 6 // 5),
}


@pytest.mark.parametrize("kind", DOUBTFUL)
def test_what_does_not_go_with_the_rest_is_named(read_frame, kind):
    with pytest.raises(cf.InputError, match=r"'odd.*--as-is"):
        read_frame(DOUBTFUL[kind], round_counts=True)
    assert read_frame(DOUBTFUL[kind], round_counts=True, as_is=True).shape == DOUBTFUL[kind].shape


def test_a_column_in_the_metadata_is_a_sample(read_frame):
    frame = DOUBTFUL["lengths"]
    assert read_frame(frame, metadata=pd.DataFrame({"x": 1}, frame.columns)).shape == frame.shape


def test_lengths_in_a_folder_of_samples(read, save):
    for name, column in GENES.assign(lengths=LENGTHS).items():
        path = save(column.to_csv(sep="\t", header=False), f"samples/{name}.txt")
    with pytest.raises(cf.InputError, match=r"'lengths' do not go with.*leave its file out"):
        read(path.parent)


ORDINARY = {
    "very shallow": GENES.assign(odd=RNG.binomial(GENES["s0"], 1e-5)),
    "empty": GENES.assign(odd=0),
    "very deep": GENES.assign(odd=RNG.poisson(300 * (GENES.mean(axis=1) + 0.1))),
    "very different": GENES.assign(odd=RNG.permutation(GENES["s0"])),
    "different and filtered": GENES[GENES.min(axis=1) > 50].transform(RNG.permutation),
    "different and tiny": TINY.assign(odd=TINY["s0"].to_numpy()[::-1]),
    "mock community": TAXA.assign(odd=np.where(np.arange(len(TAXA)) < 20, 5000, 0)),
    "rarefied": rarefied(TAXA, 1000),
    "rarefied to a hundred": rarefied(TAXA, 100),
    "rarefied to a million": rarefied(GENES, 10**6),
    "rarefied and filtered": rarefied(TAXA, 10**4).pipe(lambda y: y[y.sum(axis=1) != 1]),
    "sampled at a million": pd.DataFrame(RNG.poisson(np.tile(CPM[["s0"]], 8))).rename(str),
    "a dominant feature": with_row(TAXA, "Lactobacillus", TAXA.sum() * 9 + 1, first=True),
    "mostly unassigned": with_row(TAXA, "Unassigned taxa", TAXA.sum() * 9 + 1),
    "a transgene": with_row(GENES, "GFP", [0, 0, 0, 410, 388, 512]),
    "samples named like units": GENES.set_axis(["TPM1_a", "TPM1_b", *"wxyz"], axis=1),
    "samples named like ids": GENES.set_axis(["BioID", "TurboID", *"wxyz"], axis=1),
    "a gene named like a covariate": TINY.set_axis(["ACTB", "MYC", "XIST", "FOS", "JUN", "LAT"]),
    "almost empty": (simulated(level=-9) > 0).astype(int),
    "wide": simulated(10, 60),
    "one feature": GENES.iloc[:1],
    "two by two": GENES.iloc[:2, :2],
    "by chromosome": pd.DataFrame({"a": [5, 9, 3], "b": [50, 90, 31]}, ["chr1", "chr2", "chrX"]),
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_tables_read_whole(read_frame, kind):
    assert np.array_equal(read_frame(ORDINARY[kind]).counts, ORDINARY[kind])


ESTIMATED = {
    "shared reads": GENES + RNG.random(GENES.shape).round(2) * (RNG.random(GENES.shape) < 0.7),
    "halves": GENES + RNG.integers(0, 2, GENES.shape) / 2,
    "scaled by length": GENES * RNG.lognormal(0, 0.15, GENES.shape),
    "one sample shallow": (GENES * 1.01 + 0.3).assign(odd=RNG.binomial(GENES["s0"], 1e-5)),
}


@pytest.mark.parametrize("kind", ESTIMATED)
def test_estimated_counts_are_rounded(read_frame, kind):
    table = read_frame(ESTIMATED[kind], round_counts=True)
    assert np.array_equal(table.counts, ESTIMATED[kind].round())


def test_small_tables_are_not_doubted_by_chance():
    for seed in range(150):
        frame = simulated([4, 6, 12, 40, 150][seed % 5], 2 + seed % 6, seed, level=seed % 7)
        assert as_table(frame).shape == frame.shape


@pytest.mark.parametrize("sparse", [False, True])
def test_samples_in_rows_are_doubted_where_most_features_are_rare(sparse):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(3000, (shares := 1 / np.arange(1, 3001) ** 1.1) / shares.sum(), 20)
    frame = pd.DataFrame(counts).rename(index="r{}".format, columns="c{}".format)
    frame = frame.astype(pd.SparseDtype(int, 0)) if sparse else frame
    with pytest.raises(cf.InputError, match="The samples may be in rows"):
        cf.read_counts(frame)
    assert cf.read_counts(frame.T).shape == (3000, 20)


def test_cpm_of_the_well_expressed_genes_are_not_rounded():
    rng = np.random.default_rng(0)
    means = np.outer(rng.lognormal(3, 1.5, 8000), rng.uniform(1, 2, 6))
    counts = rng.negative_binomial(5, 5 / (5 + means))
    cpm = 1e6 * counts / counts.sum(axis=0)
    with pytest.raises(cf.InputError, match="normalised counts"):
        cf.read_counts(cpm[cpm.min(axis=1) > 10].round(3), round_counts=True)

"""The one path from a user's data, design and options to something that can be analysed."""

from __future__ import annotations

import dataclasses
import math
import numbers
import zlib
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypedDict, TypeVar

import numpy as np
import pandas as pd

from countfit import _core
from countfit._base.errors import InputError
from countfit._base.runner import Runner
from countfit._base.types import Counts, DesignLike, Seed
from countfit._data.size_factors import SizeFactors, size_factors, split_factors
from countfit._data.table import CountTable
from countfit.io import TableLike, as_table
from countfit.io.sheets import SheetLike
from countfit.limits import MAX_RESAMPLES

from . import inputs
from .columns import spans
from .design import Design, build_design
from .layout import Layout
from .subjects import Subject, check_subject, split_subject, subject_codes
from .variables import column_of

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")

# Counts in one piece of a table: about a hundred megabytes where a piece needs dense arrays.
COUNTS_PER_PIECE = 2**22
# Fewer than this are resampled sooner than they are sent to a worker.
FEWEST_COUNTS_PER_PIECE = 2**13


class Options(TypedDict, total=False):
    """The keyword options that every analysis of a table takes."""

    metadata: SheetLike | None
    """A DataFrame indexed by sample id, or the path of a sample sheet."""
    layer: str | None
    """The layer of an AnnData that holds the counts."""
    samples_in: Literal["rows", "columns"] | None
    """Overrides the orientation that the ids imply."""
    round_counts: bool
    """Round fractional counts instead of refusing them."""
    subject: Subject
    """The column of independent units, such as people or mice, as ``(1|mouse)`` in a formula is.
    False says that every sample is independent. By default a differential test looks for one."""
    by: str | None
    """A column, such as the cell type, for each level of which the analysis is run on its own.
    The result is then a `ByLevel`."""
    drop_missing: bool
    """Leave out, and list, the samples with a missing value in a variable of the design."""
    size_factors: SizeFactors | None
    """``auto`` (default), ``total``, ``capped``, ``ratio``, ``poscounts``, ``tmm``, a column of the
    metadata, a number per sample, or a features × samples matrix."""
    min_total: int
    """Features with fewer reads are not tested (default 10)."""
    n_resamples: int | None
    """Exactly that many resamples for every feature (default: adaptive)."""
    calibrate: bool
    """Calibrate against a control table (default). False gives the papers' own recipes."""
    rng: Seed
    """A seed or a NumPy Generator. The result records the seed used."""
    threads: int | None
    """Default: all that the process may use, or one for each task on an executor."""
    executor: Executor | Client | None
    """A Dask client or any ``concurrent.futures.Executor``."""
    progress: bool | None
    """Show a progress bar (default: in a terminal or a notebook)."""


@dataclass(frozen=True)
class Study:
    """A validated table with its design, size factors and options."""

    table: CountTable
    design: Design
    size_factors: np.ndarray
    size_factor_method: str
    size_factors_chosen: bool
    """Whether the user chose them. If not, a tool's pipeline brings its own."""
    min_total: int
    n_resamples: int | None
    calibrate: bool
    seed: int
    runner: Runner
    subject: Subject = None
    feature_scales: pd.Series | None = None
    """By id: what each row of a given matrix of size factors was divided by, to make `factors`."""

    @property
    def factors(self) -> np.ndarray | None:
        """As in `Layout`. The table carries them, so that they follow every selection."""
        return self.table.size_factors

    @cached_property
    def memo(self) -> dict[object, Any]:
        """For what several analyses of one study need, and any of them may work out."""
        return {}

    @cached_property
    def subjects(self) -> np.ndarray | None:
        """A code for each sample's subject, if a column names them."""
        return subject_codes(column_of(self.table.metadata, self.subject)) if self.subject else None

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.design.matrix, self.size_factors, self.factors)

    def part(self, features: np.ndarray) -> tuple[Counts, Layout]:
        """The counts at these positions, and their layout."""
        if _some(features, len(self.table.feature_ids)) is None:
            return self.table.counts, self.layout
        return self.table.counts[features], self.layout.take(features)

    @cached_property
    def totals(self) -> np.ndarray:
        """The reads of each feature."""
        return np.asarray(self.table.counts.sum(axis=1, dtype=np.float64)).ravel()

    @cached_property
    def testable(self) -> np.ndarray:
        """The positions of the features with enough reads."""
        return np.flatnonzero(self.totals >= max(self.min_total, 1))

    def replace(self, **changes: Any) -> Study:
        return dataclasses.replace(self, **changes)

    def select(
        self, features: np.ndarray | None = None, samples: np.ndarray | None = None
    ) -> Study:
        """The study of some features and samples, each given as positions or as a mask.

        The size factors stay those of the whole table, in controls too. The design keeps its
        terms and levels, less what has lost its samples, and must still have replicates.
        """
        study = self
        if (rows := _some(features, len(self.table.feature_ids))) is not None:
            study = study.replace(table=study.table.select(rows), size_factor_method="given")
        if (columns := _some(samples, len(self.size_factors))) is not None:
            study = study.replace(
                table=study.table.select(samples=columns),
                design=self.design.select(columns),
                size_factors=self.size_factors[columns],
            )
        return study

    def with_counts(
        self, counts: Counts, factors: np.ndarray | None, names: pd.Index | None = None
    ) -> Study:
        """The study of other features, which are not checked. Without `names` they are numbered."""
        table = self.table.with_counts(counts)
        table.feature_ids = pd.RangeIndex(counts.shape[0]) if names is None else names
        table.annotations, table.size_factors = pd.DataFrame(index=table.feature_ids), factors
        return self.replace(table=table)

    def seed_for(self, purpose: str, index: int = 0) -> int:
        """A seed that is independent of those for other purposes."""
        key = (zlib.crc32(purpose.encode()), index)
        return int(np.random.SeedSequence(self.seed, spawn_key=key).generate_state(1, np.uint64)[0])

    def split(self, features: np.ndarray) -> list[np.ndarray]:
        """`features` in pieces to hand to the runner."""
        n = len(self.size_factors)
        most, least = COUNTS_PER_PIECE // n, -(-FEWEST_COUNTS_PER_PIECE // n)
        return [features[piece] for piece in self.runner.split(len(features), most, least)]

    def feature_frame(self) -> pd.DataFrame:
        """The start of a result's features: ``status`` and ``mean`` (at the average depth)."""
        status = np.full(len(self.totals), "too_few_reads", dtype=object)
        status[self.testable] = "ok"
        mean = self.totals / np.count_nonzero(self.size_factors)
        return pd.DataFrame({"status": status, "mean": mean}, index=self.table.feature_ids)

    def annotated(self, features: pd.DataFrame) -> pd.DataFrame:
        """`features` followed by the table's annotation columns."""
        clashes = {name: f"{name}_annotation" for name in features.columns}
        return pd.concat([features, self.table.annotations.rename(columns=clashes)], axis=1)

    def settings(self, **own: Any) -> dict[str, Any]:
        """What a result records of how it was made: all that it depends on, and nothing else."""
        return {
            "design": self.design.formula or list(self.design.columns),
            "subject": self.subject,
            "n_samples": len(self.size_factors),
            "size_factors": self.size_factor_method,
            "min_total": self.min_total,
            "n_resamples": self.n_resamples or "adaptive",
            "calibrate": self.calibrate,
            "seed": self.seed,
            "notices": [*self.table.notices, *self.design.notices],
            **own,
        }


def _some(choice: np.ndarray | None, length: int) -> np.ndarray | None:
    """The positions that `choice` selects, or None if that changes nothing."""
    every = np.arange(length)
    return None if choice is None or np.array_equal(every[choice], every) else every[choice]


def prepare(data: TableLike | Study, design: DesignLike | Design, options: Options) -> Study:
    """Validates what the user gave. A study passes through, so that analyses can share one."""
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        known = ", ".join(Options.__annotations__)
        raise TypeError(f"unknown option {unknown[0]!r}; the shared options are {known}")
    if isinstance(data, Study):
        given = [name for name, value in {"design": design, **options}.items() if value is not None]
        if given:
            raise InputError(f"A study has its own design and options: leave out {given[0]}.")
        return data
    min_total = whole_number("min_total", options.get("min_total", 10), 0)
    n_resamples, threads = options.get("n_resamples"), options.get("threads")
    if n_resamples is not None:
        n_resamples = whole_number("n_resamples", n_resamples, 1, MAX_RESAMPLES)
    if threads is not None:
        threads = whole_number("threads", threads, 1, _core.MAX_THREADS)
    executor = options.get("executor")
    if executor is not None and not hasattr(executor, "submit"):
        raise InputError("executor must be a Dask client or a concurrent.futures.Executor")
    table = as_table(
        data,
        metadata=options.get("metadata"),
        layer=options.get("layer"),
        samples_in=options.get("samples_in"),
        round_counts=options.get("round_counts", False),
    )
    if (method := options.get("size_factors")) is None:
        method = "auto" if table.size_factors is None else table.size_factors
    if design is None:
        table, design = inputs.default_design(table, options.get("metadata") is not None, method)
    subject = options.get("subject")
    if isinstance(design, str):
        design, subject = split_subject(design, subject, table.metadata)
    check_subject(subject, table.metadata)
    table, design, method = inputs.complete(
        table, design, method, subject, drop=options.get("drop_missing", False)
    )
    built = build_design(design, table.metadata)
    sizes, method_name = size_factors(table, method)
    table, scales = table.select(), None
    table.size_factors = None
    if sizes.ndim == 2:
        # Only an intercept takes up the scale of a row.
        free_scale = spans(built.matrix, np.ones(len(built.matrix)))
        by_feature, sizes, table.size_factors = split_factors(sizes, free_scale=free_scale)
        scales = pd.Series(by_feature, table.feature_ids)
    inputs.require_reads(table, built, sizes)
    return Study(
        table=table,
        design=built,
        size_factors=sizes,
        size_factor_method=method_name,
        size_factors_chosen=not (isinstance(method, str) and method == "auto"),
        min_total=min_total,
        n_resamples=n_resamples,
        calibrate=bool(options.get("calibrate", True)),
        seed=seed_from(options.get("rng")),
        runner=Runner(threads, executor, options.get("progress")),
        subject=subject,
        feature_scales=scales,
    )


def map_features(
    task: Callable[..., T], jobs: list[tuple[Study, np.ndarray, tuple[Any, ...]]], *, label: str
) -> list[list[T]]:
    """Runs `task(counts, layout, positions, *arguments, work)` on pieces of features.

    A job is a study, the positions of some of its features, and the arguments. All jobs share the
    first one's runner and one progress bar. The result has a list of pieces for each job.
    """
    runner = jobs[0][0].runner
    splits = [study.split(features) for study, features, _ in jobs]
    pieces = (
        (len(piece), (*study.part(piece), piece, *arguments))
        for (study, _, arguments), split in zip(jobs, splits, strict=True)
        for piece in split
    )
    total = sum(len(features) for _, features, _ in jobs)
    results = iter(runner.map(task, pieces, total=total, label=label))
    return [[next(results) for _ in split] for split in splits]


def seed_from(rng: Seed) -> int:
    """The seed that `rng` is or, for None and a Generator, one drawn from it."""
    if isinstance(rng, numbers.Number):
        return whole_number("rng (--seed)", rng, 0)
    try:
        # Below 2^53, so that every JSON reader keeps it exact.
        return int(np.random.default_rng(rng).integers(2**53))
    except (TypeError, ValueError):
        raise InputError(f"rng must be a whole number or a NumPy Generator, not {rng!r}") from None


def whole_number(name: str, value: object, least: int, most: float = math.inf) -> int:
    """`value` as an int, or an error that names the option and its range."""
    if isinstance(value, numbers.Real) and value % 1 == 0 and least <= float(value) <= most:
        return int(value)  # type: ignore[call-overload]
    span = f"of at least {least:,}" if most == math.inf else f"from {least:,} to {most:,}"
    raise InputError(f"{name} must be a whole number {span}, not {value!r}")

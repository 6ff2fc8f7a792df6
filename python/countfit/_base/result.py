"""What every analysis returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from .types import FilePath

if TYPE_CHECKING:
    import pandas as pd
    from anndata import AnnData


@dataclass(frozen=True)
class Views:
    """What a result shows of itself, so that saving and the report need not know its type."""

    features: pd.DataFrame | None = None
    """A row for each feature."""
    samples: pd.DataFrame | None = None
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    """Further tables by file name. The name of the index heads the first column."""
    headline: dict[str, object] = field(default_factory=dict)
    """The figures at the top of ``summary.json``."""
    bulky: tuple[str, ...] = ()
    """The fields that grow with the table, which ``summary.json`` leaves out."""
    plots: tuple[str, ...] = ()
    """The functions of `countfit.plot` that its page shows."""
    page: str = "result"
    """The template of its page."""
    report: bool = False
    """Whether that page is saved with it. Drawing one takes longer than most tests."""
    multiqc: bool = False
    """Whether it is a check, of which MultiQC can show a section."""


class Output(Protocol):
    """The ways out of a result. They know every stage, so the package hands them to `Result`."""

    def save(self, result: Result, folder: FilePath) -> Path: ...
    def page(self, result: Result, path: FilePath | None) -> str: ...
    def notebook_view(self, result: Result) -> str: ...
    def annotate(self, adata: AnnData, result: Result, key: str) -> None: ...


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """The base of all results. Their fields cannot be reassigned.

    A result is plain data, so that one routine saves and loads every kind: its fields hold only
    None, numbers, text, lists, tuples, dicts, arrays, DataFrames and other results.
    """

    settings: dict[str, Any]
    """How it was made. ``settings["seed"]`` repeats the run, and ``"notices"`` has the log."""

    _output: ClassVar[Output]

    def summary(self) -> str:
        """The result in a few lines of plain text."""
        raise NotImplementedError

    def _views(self) -> Views:
        return Views()

    def save(self, folder: FilePath) -> Path:
        """Writes the tables, ``summary.json`` and all that `countfit.load` needs.

        The files replace an earlier result in the folder, and no other file. If saving fails or
        is stopped, the folder holds one of the two results.

        Parameters
        ----------
        folder
            It is made if need be.

        Returns
        -------
        pathlib.Path
            The folder.

        Examples
        --------
        >>> result = cf.fit(cf.simulate(50, 8, rng=0), "~ condition")
        >>> sorted(path.name for path in result.save("fitted").iterdir())
        ['coefficients.tsv', 'feature_results.tsv', 'result.zip', 'summary.json']
        """
        return self._output.save(self, folder)

    def to_html(self, path: FilePath | None = None) -> str:
        """The result as one web page that works offline.

        Parameters
        ----------
        path
            A file to write it to.

        Returns
        -------
        str
            The page.
        """
        return self._output.page(self, path)

    def to_anndata(self, adata: AnnData, key: str = "countfit") -> None:
        """Adds the result to an AnnData, joined by id.

        The features' columns go to ``adata.var`` as ``<key>_pvalue`` and so on, the table's figures
        to ``adata.uns[key]``, and those of a check's samples to ``adata.obs``.

        Parameters
        ----------
        adata
            It is changed in place.
        key
            An earlier result with this key is replaced. Nothing else is.
        """
        self._output.annotate(adata, self, key)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return self._output.notebook_view(self)


def format_pvalue(pvalue: float) -> str:
    """A p-value to two digits, without claiming more than an approximation can give."""
    return "< 1e-15" if pvalue < 1e-15 else f"{pvalue:.2g}"


def p_equals(pvalue: float) -> str:
    text = format_pvalue(pvalue)
    return f"p {text}" if text.startswith("<") else f"p = {text}"

"""A column of the metadata as a variable of a design: complete, and either numbers or levels."""

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError
from countfit._data.metadata import MISSING_WORDS

from .labels import FEW_LEVELS, are_labels, are_serial, names_quantity


def column_of(metadata: pd.DataFrame, name: str, user: str = "The formula uses") -> pd.Series:
    """The one column of that name."""
    columns = ids.as_text(metadata.columns)
    found = np.flatnonzero(columns == name)
    if not len(found):
        raise unknown(name, columns, user)
    if len(found) > 1:
        raise InputError(f"The metadata has several columns named {name!r}. Rename all but one.")
    return metadata.iloc[:, found[0]].rename(name)


def unknown(name: str, columns: pd.Index, user: str = "The formula uses") -> InputError:
    if len(columns) == 0:
        return InputError(
            f"{user} {name!r}, but there is no metadata. "
            "Pass a sample sheet as metadata= (--metadata)."
        )
    return InputError(
        f"{user} {name!r}, which is not a column of the metadata. Its columns are "
        f"{ids.listing(columns, 20)}.{ids.suggestions([name], columns)}"
    )


def is_missing(column: pd.Series) -> np.ndarray:
    codes, values = pd.factorize(column)
    blank = [isinstance(value, str) and not value.strip() for value in values]
    return np.array([*blank, True])[codes]


def missing_words(metadata: pd.DataFrame, name: str) -> list[str]:
    """The words of the sample sheet that were read as a missing value in that column."""
    return list(metadata.attrs.get(MISSING_WORDS, {}).get(name, ()))


def missing_error(metadata: pd.DataFrame, name: str, way_out: str) -> InputError:
    column, words = column_of(metadata, name), missing_words(metadata, name)
    cause = f" {ids.listing(words)} is read as a missing value." if words else ""
    if words and (column.dtype.kind not in "iuf" or column.isna().all()):
        cause += f" If that is a level, give it another name in the sheet, such as '{words[0]}_'."
    samples = ids.listing(metadata.index[is_missing(column)])
    return InputError(f"{name!r} is missing for the samples {samples}.{cause} {way_out}")


def variable(metadata: pd.DataFrame, name: str) -> pd.Series:
    """A column as plain numbers, or as a categorical with only the levels in use."""
    column = column_of(metadata, name)
    if is_missing(column).any():
        raise missing_error(metadata, name, "Fill it in, or remove those samples.")
    if column.dtype == object:
        column = column.infer_objects()
    if column.dtype.kind in "iuf":
        return column.astype(np.int64 if column.dtype.kind in "iu" else float)
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.remove_unused_categories().cat.categories
    else:
        column = column.astype(str)
        levels = column.astype("category").cat.categories
    return column.astype(object).astype(pd.CategoricalDtype(levels.astype(object)))


def misspelled(levels: pd.Index, *, fold_case: bool = True) -> pd.Series:
    """The levels that differ from another only in case, spaces or a final stop."""
    text = pd.Series(levels).astype(str)
    spelling = text.str.normalize("NFKC").str.split().str.join(" ").str.rstrip(".")
    return text[(spelling.str.casefold() if fold_case else spelling).duplicated(keep=False)]


def check_levels(column: pd.Series, declared: bool) -> None:
    """Refuse a factor whose groups are more likely a slip of the keyboard than meant.

    AnnData turns all text into categoricals, so being `declared` one excuses only a stray word
    among serial numbers, as clusters have.
    """
    levels = pd.Series(column.cat.categories).astype(str)
    numbers = pd.to_numeric(levels, errors="coerce")
    words = levels[numbers.isna()]
    numbered = are_serial(numbers.dropna().to_numpy()) and not names_quantity(str(column.name))
    if len(odd := misspelled(column.cat.categories)):
        problem = f"has levels that are spelled almost alike: {ids.listing(odd)}"
    elif 0 < len(words) <= len(levels) / 4 and not (declared and numbered):
        samples = ids.listing(column.index[column.isin(words)])
        problem = f"holds numbers, but {ids.listing(words)} for the samples {samples}"
    else:
        return
    raise InputError(
        f"{column.name!r} {problem}. Correct that or, if these are all groups of their own, "
        f"write C({column.name})."
    )


def check_slope(column: pd.Series, variables: pd.DataFrame) -> None:
    """Refuse a straight line through numbers that are labels."""
    others = variables.drop(columns=column.name)
    is_factor = (others.dtypes == "category") | (others.nunique() == 2)
    if are_labels(column, others.loc[:, is_factor]):
        name, values = column.name, ids.listing(ids.as_text(np.unique(column)), 4)
        raise InputError(
            f"{name!r} holds whole numbers that look like labels ({values}), but a number is "
            f"fitted as a straight line. Write C({name}) for groups, or I({name}) for a slope."
            + subject_advice(name, variables)
        )


def subject_advice(name: str, variables: pd.DataFrame) -> str:
    """What to do if another variable is the same in all the samples of each value of `name`."""
    others = variables.drop(columns=name)
    spread, count = others.groupby(variables[name], observed=True).nunique().max(), others.nunique()
    outer = others.columns[(spread == 1) & (count > 1) & (count < variables[name].nunique())]
    if not len(outer):
        return ""
    return (
        f" {name!r} is nested in {outer[0]!r}. To compare groups of subjects, take it out of the "
        f"formula and give it to the differential test as {ids.option('subject', name)}."
    )


def notice_on(column: pd.Series, bare: bool) -> str | None:
    """What a reader of the result should know of a variable, which may be `bare` of functions."""
    name, count = str(column.name), column.nunique()
    if count == 1:
        return f"{name!r} is the same in every sample, so it explains nothing."
    few = 2 < count <= min(FEW_LEVELS, len(column) - 1)
    if bare and few and column.dtype != "category" and not names_quantity(name):
        return (
            f"{name!r} is numeric with only {count} distinct values, and is fitted as a "
            f"straight line. If they label groups, write C({name})."
        )
    return None


def likely_variables(metadata: pd.DataFrame) -> list[str]:
    """The columns that could be in a design, those with the fewest values first."""
    found = {}
    for name, (_, column) in zip(ids.as_text(metadata.columns), metadata.items(), strict=True):
        present = column.dropna()
        count = (present.astype(str) if column.dtype == object else present).nunique()
        if count > 1 and (count < len(present) or column.dtype.kind in "iuf"):
            found[name] = count
    return sorted(found, key=found.__getitem__)

"""Join a separate taxonomy, or any table about the features, as annotations."""

from dataclasses import replace

import numpy as np
import pandas as pd

from countfit._base import ids
from countfit._base.errors import InputError

from . import names
from .frames import tidied
from .lookups import Lookup, rows_for
from .raw import Raw


def with_taxonomy(raw: Raw, taxonomy: Lookup) -> Raw:
    """The taxonomy's columns take the place of annotations with the same names."""
    features = ids.checked(raw.features.index, "feature")
    position = int(np.argmax([features.isin(column).sum() for column in taxonomy.columns()]))
    headed = taxonomy.headed(position, lambda name: name[0] in features or _is_data(taxonomy))
    keys = headed.columns()[position]
    if (absent := ~features.isin(keys)).all():
        raise InputError(
            f"None of the features ({ids.listing(features, 3)}) is in the taxonomy, which has rows "
            f"such as {ids.listing(taxonomy.cells.iloc[-1], 3)}. They are joined by id, so it "
            "needs a column with the ids of the counts."
        )
    about = headed.cells.iloc[:, headed.beside(position)].set_axis(keys)
    if about.empty:
        raise InputError("The taxonomy has nothing but ids. It needs a column of taxa beside them.")
    if headed is not taxonomy:
        about.columns = pd.Index(["taxonomy", *about.columns[1:]])
    ids.refuse_duplicates(about.columns, "column names in the taxonomy", "Rename them.", "columns")
    about = rows_for(features, about, "the taxonomy")
    notices = raw.notices + taxonomy.notices
    if absent.any():
        notices.append(
            f"{absent.sum():,} of {len(absent):,} features are not in the taxonomy: "
            f"{ids.listing(features[absent], 3)}."
        )
    if taxonomy.is_text:
        about = tidied(about.fillna(""))
    own = raw.features.drop(columns=about.columns, errors="ignore").set_axis(features)
    return replace(raw, features=pd.concat([about, own], axis=1), notices=notices)


def _is_data(taxonomy: Lookup) -> bool:
    """Whether the first row is about a taxon, if one that the counts lack."""
    return any(map(names.is_taxon_id, taxonomy.cells.columns))

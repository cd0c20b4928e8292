"""Finds the fields that hold the same values under other names.

A network would learn each a little differently, and so the seed would decide between them, or keep
both. Estimated as one field, they tie exactly.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from fscd.components.io.batches import Prepared, Rows

_COMPARED_ROWS = 100_000


def originals(prepared: Prepared, rows: Rows, names: Sequence[str]) -> dict[str, str]:
    """For each field, the first of `names` that it is a copy of, which may be itself."""
    fields = {field.name: field for field in prepared.encoding.only(names).fields}
    single = [n for n in names if not (fields[n].has_length or fields[n].vocabulary)]
    firsts, found = dict[object, str](), {name: name for name in names}
    for name, ids in prepared.columns(rows, "train", single, _COMPARED_ROWS).items():
        # Keys are numbered as they come, so that their spelling doesn't matter.
        values = pd.factorize(ids)[0].astype(np.int32) if fields[name].has_keys else ids
        found[name] = firsts.setdefault((fields[name].kind, values.tobytes()), name)
    return found

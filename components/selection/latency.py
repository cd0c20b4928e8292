"""Predicts a field set's time for one request, before any model of it exists.

The prediction counts work, and takes no timing of the candidates, so noise can't change a choice.
Its rates are for one core of a 2020s x86-64 server, with room to spare (`benchmarks/latency.py`
checks them). The Validator then holds the real export's measured time to the budget.
"""

import functools
import itertools
import math
import timeit
from collections.abc import Collection

import numpy as np

from fscd.schemas.config.learning import CROSS_RANK, Architecture
from fscd.schemas.cost import Costs
from fscd.schemas.encoding import USUAL_LIST, Encoded, Encoding

_CALL_US, _FIELD_US = 200.0, 4.0
_VALUE_NS = {"bytes": 25.0, "int64": 5.0, "float": 20.0}
_CACHED_KEYS, _UNCACHED_NS = 1000, 40.0
"""With more keys than this, a look-up often waits for memory, and takes this much on top."""
_POOLED_NS = 30.0
"""What a value takes on top when it is one of a list."""
_PRODUCT_NS, _INPUT_NS, _UNIT_NS = 0.015, 2.5, 0.3
"""For a multiply-add in a matrix product, a value of an embedding, and one that a layer gives."""
_REFERENCE_US = 35.0
"""What the core behind these rates takes to multiply two matrices of 128 by 128."""


class Clock:
    """Predicted milliseconds.

    Args:
        costs: The look-ups, and the number of candidates.
        encoding: All the fields.
        stored: The fields that a catalogue holds.
    """

    def __init__(self, costs: Costs, encoding: Encoding, stored: Collection[str]) -> None:
        self._costs = costs
        self._fields = {field.name: field for field in encoding.fields}
        self.stored = {f.name for f in encoding.fields if f.side == "item" and f.name in stored}

    def total_ms(self, names: Collection[str], network: Architecture) -> float:
        fetched = [name for name in names if name not in self.stored]
        return self._costs.fetch_ms(fetched) + self.scoring_ms(names, network)

    def scoring_ms(self, names: Collection[str], network: Architecture) -> float:
        fields = [self._fields[name] for name in names]
        sent = [field for field in fields if field.name not in self.stored]
        per_row = [field for field in sent if field.side != "user" or field.candidate]
        inputs = sum(_width(f, network) for f in (per_row if network.network == "mlp" else fields))
        layers = [inputs, *network.layers, 1]
        products = sum(one * other for one, other in itertools.pairwise(layers))
        products += 2 * CROSS_RANK * inputs * network.cross_layers * (network.network != "mlp")
        nanoseconds = _PRODUCT_NS * products + _INPUT_NS * inputs
        nanoseconds += _UNIT_NS * (sum(network.layers) + 2 * layers[1])
        nanoseconds += sum(_encoding_ns(field, network) for field in per_row)
        nanoseconds += (2 * _VALUE_NS["bytes"] + layers[1]) * bool(self.stored)
        microseconds = _CALL_US + _FIELD_US * len(sent) + nanoseconds * self._costs.candidates / 1e3
        return self._costs.time_scale * _slowness() * microseconds / 1e3


def _width(field: Encoded, network: Architecture) -> int:
    return (field.width or network.embedding_width) * (3 if field.candidate else 1)


def _encoding_ns(field: Encoded, network: Architecture) -> float:
    width = field.width or network.embedding_width
    value = _VALUE_NS[field.wire] + _UNCACHED_NS * (len(field.keys) > _CACHED_KEYS)
    if field.kind == "sequence":
        return value + field.length * (6 + 10 * _PRODUCT_NS * width)
    if field.kind == "vector":
        return field.length * (6 + _PRODUCT_NS * width)
    return USUAL_LIST * (value + _POOLED_NS) if field.is_list else value


@functools.cache
def _slowness() -> int:
    """1, unless this machine takes over twice as long as the rates say. Then a power of 2."""
    one, other = np.ones((2, 128, 128), np.float32)
    best = min(timeit.repeat(lambda: one @ other, number=1, repeat=50))
    return 2 ** max(0, math.floor(math.log2(1e6 * best / _REFERENCE_US)))

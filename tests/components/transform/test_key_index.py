import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from fscd.components.transform.key_index import KeyIndex

SPELLINGS = {
    "text": lambda number: f"é\0{number}",
    "beyond a float": lambda number: 2**62 + number,
    "float": lambda number: number / 4,
}


@pytest.mark.parametrize("count", [0, 1, 100, 5000])
@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_places_are_those_of_a_dictionary(spell, count):
    random = np.random.default_rng(count)
    keys = [spell(number) for number in random.permutation(2000).tolist()]
    values = [*map(spell, random.integers(0, 3000, count).tolist()), None]
    index, known = KeyIndex(pa.array(keys)), {key: place for place, key in enumerate(keys)}
    found = index.places(pa.array(values, pa.array(keys).type))
    assert found.to_pylist() == list(map(known.get, values))


def test_a_few_values_are_not_matched_against_every_key(monkeypatch):
    sizes, index_in = [], pc.index_in
    monkeypatch.setattr(pc, "index_in", lambda a, b: sizes.append(len(b)) or index_in(a, b))
    assert KeyIndex(pa.array(range(100_000))).places(pa.array([7, -1])).to_pylist() == [7, None]
    assert sizes == [2]

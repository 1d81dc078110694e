import pickle

import numpy as np
import pytest

from sparkrec.runtime import parts


def test_pieces_join_in_any_order():
    value = np.arange(100_000)
    pieces = [piece[2:] for piece in parts.cut("numbers", 0, value)]
    assert len(pieces) > 2
    np.testing.assert_array_equal(parts.join(reversed(pieces)), value)


@pytest.mark.parametrize("code", [print, parts.cut, np.load])
def test_a_stored_part_cannot_name_a_function(code):
    with pytest.raises(pickle.UnpicklingError, match="may not refer to"):
        parts.join([(0, pickle.dumps(code))])

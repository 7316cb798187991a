import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sklearn_recog._core import resize

SHAPES = st.tuples(st.integers(1, 40), st.integers(1, 40))


@pytest.mark.kernel
@given(SHAPES, SHAPES)
def test_colour_equals_pillow_band_by_band(shape, new_shape):
    image = np.random.default_rng(0).random((*shape, 3), dtype=np.float32)
    bands = [resize(image[..., band], new_shape) for band in range(3)]
    np.testing.assert_allclose(resize(image, new_shape), np.dstack(bands), atol=1e-6)

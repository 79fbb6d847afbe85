import norms
import pytest


def test_euclidean():
    assert norms.euclidean([3, 4]) == 5


def test_exceptions_cross_into_python():
    with pytest.raises(ValueError, match="no values"):
        norms.euclidean([])


def test_openmp_starts_threads():
    assert norms.team_size(3) == 3

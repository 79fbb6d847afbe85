import copy
import pickle

import pytest

from portwright import Failure


class Special(Failure):
    def __init__(self):
        super().__init__("code", "Special.", "Hint.")


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda f: pickle.loads(pickle.dumps(f))]
)
@pytest.mark.parametrize(
    "failure", [Failure("code", "Message.", "Hint.", path="a", line=2, exit_code=1), Special()]
)
def test_a_failure_can_be_pickled_and_copied(failure, clone):
    other = clone(failure)
    assert other is not failure
    assert type(other) is type(failure)
    assert str(other) == str(failure)
    assert (other.finding, other.exit_code) == (failure.finding, failure.exit_code)

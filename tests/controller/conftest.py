import pytest

from tests.controller.simulation import simulation


@pytest.fixture
def sim():
    with simulation() as made:
        yield made

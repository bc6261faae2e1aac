import pytest

from support.golden import on_a_fixed_day


@pytest.fixture(autouse=True)
def _fixed_day():
    with on_a_fixed_day():
        yield

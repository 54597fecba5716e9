import pytest

from tests.support.agents import Yard
from tests.support.brokers import serving


@pytest.fixture(scope="package")
def broker():
    with serving() as process:
        yield process


@pytest.fixture
def yard(tmp_path, broker):
    with Yard(tmp_path, broker.url) as fleet:
        yield fleet

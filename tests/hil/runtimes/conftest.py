import pytest

from tests.support import containers


@pytest.fixture(scope="session")
def built_engine(program):
    with containers.engine(program) as engine:
        yield engine


@pytest.fixture
def engine(built_engine, monkeypatch):
    for name, value in built_engine.env.items():
        monkeypatch.setenv(name, value)
    yield built_engine
    assert built_engine.leftovers() == []

import pytest

from lilith.memory.store import Memory, own_memory
from tests.support.provider import Provider


@pytest.fixture
def memory(home):
    return Memory(own_memory(home))


@pytest.fixture
def provider(monkeypatch):
    with Provider() as provider:
        for name, value in (provider.environment() | {"LILITH_MAX_RETRIES": "0"}).items():
            monkeypatch.setenv(name, value)
        yield provider

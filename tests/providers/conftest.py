import pytest

from lilith.providers import adapter, context_window, retry
from lilith.providers.registry import Models
from lilith.settings import load_settings
from tests.support.provider import Provider


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setattr(retry, "FIRST_WAIT_SECONDS", 0.005)
    monkeypatch.setattr(adapter, "learnt", {})  # a later server may get the same port
    monkeypatch.setattr(context_window, "answers", {})
    with Provider() as server:
        for name, value in server.environment().items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def model(provider):
    return lambda name, **options: Models(load_settings(model=name, **options)).main()

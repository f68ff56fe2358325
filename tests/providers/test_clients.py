from collections import Counter
from contextlib import AsyncExitStack

import pytest

from lilith.core.errors import ModelError
from lilith.providers.endpoint import CALLS_PER_CLIENT, Endpoint, shared_client
from lilith.settings.providers import PROVIDERS
from tests.support.provider import MODELS, Provider
from tests.support.requests import asking


async def test_calls_share_a_client_until_it_is_full_and_none_waits():
    def borrow():
        return shared_client(
            "test", Endpoint(PROVIDERS["compatible"], "http://127.0.0.1:1"), lambda http: http
        )

    async with AsyncExitStack() as stack:
        held = [await stack.enter_async_context(borrow()) for _ in range(CALLS_PER_CLIENT + 1)]
    assert list(Counter(held).values()) == [CALLS_PER_CLIENT, 1]
    async with borrow() as later:
        assert later is held[0]


@pytest.mark.parametrize("protocol", MODELS)
async def test_a_model_is_reached_through_the_proxy(provider, model, monkeypatch, protocol):
    for variable in provider.environment():
        if variable.endswith("_URL"):
            monkeypatch.setenv(variable, "http://models.example")
    monkeypatch.setenv("HTTP_PROXY", provider.url)
    assert (await model(MODELS[protocol]).complete(asking())).message.text == "done"
    assert provider.requests[0].path.startswith("http://models.example/")


async def test_a_model_on_this_machine_is_asked_directly(provider, model, monkeypatch):
    with Provider() as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy.url)
        await model("ollama:small").complete(asking())
    assert (len(provider.requests), proxy.requests) == (1, [])


@pytest.mark.parametrize("protocol", MODELS)
async def test_a_missing_certificate_file_is_named(provider, model, monkeypatch, protocol):
    for variable, value in provider.environment().items():
        monkeypatch.setenv(variable, value.replace("http:", "https:"))
    monkeypatch.setenv("SSL_CERT_FILE", "gone.pem")
    with pytest.raises(ModelError, match="SSL_CERT_FILE"):
        await model(MODELS[protocol]).complete(asking())

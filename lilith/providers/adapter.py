"""What every provider's model does alike: stream, give up on a stall, retry and price."""

from abc import abstractmethod
from asyncio import CancelledError
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property

import anyio

from lilith.core.errors import ModelError
from lilith.core.messages import Message, Native, ToolCall
from lilith.core.model import Model, Reply, Request
from lilith.core.usage import Usage
from lilith.providers import prices
from lilith.providers.catalog import Endpoint, Provider
from lilith.providers.draft import Draft, Json
from lilith.providers.failures import BrokenError, RejectedError, explain
from lilith.providers.portable import portable
from lilith.providers.retry import with_retries
from lilith.settings import Settings

STALL_SECONDS = 300  # a reasoning model can be silent for minutes
SELF_HOSTED_STALL_SECONDS = 1800  # a CPU reads a long prompt slowly, and requests queue


class Adapter(Model):
    """A subclass writes one protocol's request, and names the draft that reads its reply."""

    draft: type[Draft]

    def __init__(self, provider: Provider, model: str, settings: Settings) -> None:
        self.provider = provider
        self.model = model
        self.settings = settings
        self.options = settings.options
        self.name = f"{provider.name}:{model}"

    @cached_property
    def context_window(self) -> int | None:  # type: ignore[override]
        return prices.context_window(self.provider, self.model)

    @abstractmethod
    def body(self, request: Request) -> Json:
        """The request as the provider takes it. Its history has been through `portable`."""

    @abstractmethod
    def events(self, endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
        """The reply's events. Raises RejectedError or BrokenError."""

    async def endpoint(self) -> Endpoint:
        return self.provider.endpoint(self.settings)

    async def complete(self, request: Request) -> Reply:
        history = portable(request.messages, self.name, self.sees_images)
        body = self.body(replace(request, messages=history))
        return await with_retries(
            lambda: self._attempt(request, body),
            self.provider.url(self.settings) or self.name,
            self.settings.max_retries,
            request.on_retry,
        )

    async def _attempt(self, request: Request, body: Json) -> Reply:
        endpoint, draft = await self.endpoint(), self.draft(len(request.messages))
        try:
            await self._stream(endpoint, body, draft, request)
            parts, native = draft.conclude()
        except (RejectedError, BrokenError, ModelError) as failure:
            error = explain(failure, self.name, self.provider, endpoint)
            error.usage, error.cost_usd = draft.usage, self._cost(draft)
            raise error from None  # the SDK's own message may quote the key
        except CancelledError as stop:  # its cause takes the bill so far to the journal
            raise stop from ModelError("Stopped.", usage=draft.usage, cost_usd=self._cost(draft))
        if draft.truncated:
            message = Message("assistant", tuple(p for p in parts if not isinstance(p, ToolCall)))
        else:
            message = Message("assistant", tuple(parts), Native(self.name, native))
        return Reply(message, draft.usage or Usage(), self._cost(draft), draft.truncated)

    async def _stream(self, endpoint: Endpoint, body: Json, draft: Draft, request: Request) -> None:
        patience = SELF_HOSTED_STALL_SECONDS if self.provider.self_hosted else STALL_SECONDS
        try:
            async with aclosing(self.events(endpoint, body)) as events:
                with anyio.move_on_after(patience) as wait:
                    async for event in events:
                        wait.deadline = anyio.current_time() + patience
                        if text := draft.take(event):
                            request.on_text(text)
            if wait.cancelled_caught:
                raise BrokenError(f"nothing came for {patience:g} s")
        except BrokenError:
            if not (draft.stop and draft.usage):  # else the reply is whole, and paid for
                raise

    def _cost(self, draft: Draft) -> float | None:
        if self.provider.name == "local":
            return 0.0
        if self.provider.name == "openrouter" and draft.reported_usd is not None:
            return draft.reported_usd
        if draft.usage is None:
            return None
        return prices.cost(self.provider, [self.model, draft.answered_by], draft.usage)

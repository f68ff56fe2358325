"""What every provider's model does alike: stream, work around a refusal, retry and price."""

import json
from abc import abstractmethod
from asyncio import CancelledError
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from lilith.core.concurrency import in_thread
from lilith.core.errors import ModelError
from lilith.core.history import CHARS_PER_TOKEN, size
from lilith.core.messages import Message, Native, ToolCall
from lilith.core.model import Model, Reply, Request
from lilith.core.usage import Usage
from lilith.providers import clouds, prices, quirks
from lilith.providers.endpoint import Endpoint, endpoint_of
from lilith.providers.failures import BotchedError, BrokenError, RejectedError, explain
from lilith.providers.portable import portable
from lilith.providers.reader import Json, ReplyReader
from lilith.providers.retry import with_retries
from lilith.settings import Settings
from lilith.settings.providers import Provider


class Adapter(Model):
    """A subclass writes one protocol's request, and names the reader of its reply."""

    reader: type[ReplyReader]
    # The fields that a request can do without, each with the words by which an error names it.
    optional: ClassVar[Mapping[str, str]] = {}
    _ignores_tool_choice = False

    def __init__(self, provider: Provider, model: str, settings: Settings) -> None:
        self.provider = provider
        self.model = model
        self.settings = settings
        self.options = settings.options
        self.name = f"{provider.name}:{model}"
        self.searches_web = provider.search_usd is not None
        self._endpoint = endpoint_of(provider, settings)

    @cached_property
    def context_window(self) -> int | None:  # type: ignore[override]
        return self.settings.context_window or prices.context_window(self.provider, self.model)

    @abstractmethod
    def body(self, request: Request) -> Json:
        """The request as the provider takes it. Its history has been through `portable`."""

    @abstractmethod
    def events(self, endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
        """The reply's events. Raises RejectedError, BrokenError or ModelError."""

    async def endpoint(self) -> Endpoint:
        if self.provider.login:
            return await in_thread(lambda: clouds.located(self._endpoint))
        return self._endpoint

    async def complete(self, request: Request) -> Reply:
        reply = await self._with_retries(request)
        if reply.message.calls and not request.may_call and not self._ignores_tool_choice:
            self._ignores_tool_choice = True
            told = f"{self.name} called a tool where it was to answer, so it is shown none."
            request.on_retry(ModelError(told, usage=reply.usage, cost_usd=reply.cost_usd), 0)
            reply = await self._with_retries(request)
        return reply

    async def _with_retries(self, request: Request) -> Reply:
        history = portable(request.messages, self.name, self.sees_images)
        advice: list[Message] = []  # for the next attempt alone: it never enters the history

        async def attempt() -> Reply:
            try:
                return await self._attempt(replace(request, messages=[*history, *advice]))
            except BotchedError as error:
                advice[:] = [Message.user(f"[Lilith] {error.advice}")]
                raise

        place = self._endpoint.url or self.name
        return await with_retries(attempt, place, self.settings.max_retries, request.on_retry)

    async def _attempt(self, request: Request) -> Reply:
        """One call. A request that the server refuses for its form is sent again in another."""
        hides_tools = self._ignores_tool_choice and not request.may_call
        body = self.body(replace(request, tools=()) if hides_tools else request)
        endpoint = await self.endpoint()
        server = (endpoint.url, self.name, self.options.effort)
        known = quirks.learnt.get(server, quirks.NONE)
        while True:
            try:
                reply = await self._send(known.endpoint(endpoint), known.body(body), request)
                break
            except ModelError as error:
                may_guess = self.provider.self_hosted and self.settings.max_retries > 0
                if not (more := known.after(error, endpoint, body, self.optional, may_guess)):
                    raise
                known = more
        if known is not quirks.NONE:
            quirks.learnt[server] = known.lasting()
            if self.options.effort and known.drops_effort:
                request.on_warning(f"{self.name} refuses --effort, so it runs without.")
        return reply

    async def _send(self, endpoint: Endpoint, body: Json, request: Request) -> Reply:
        reader = self.reader(request)
        try:
            await self._stream(endpoint, body, reader, request)
            parts, native = reader.conclude()
        except (RejectedError, BrokenError, ModelError) as failure:
            error = explain(failure, self.name, endpoint)
            error.usage, error.cost_usd = self._bill(reader, request)
            raise error from None  # the SDK's own message may quote the key
        except CancelledError as stop:  # its cause takes the bill so far to the journal
            usage, cost = self._bill(reader, request)
            raise stop from ModelError("Stopped.", usage=usage, cost_usd=cost)
        if reader.truncated:
            message = Message("assistant", tuple(p for p in parts if not isinstance(p, ToolCall)))
        else:
            own_form = None if native is None else Native(self.name, native)
            message = Message("assistant", tuple(parts), own_form)
        usage, cost = self._bill(reader, request)
        pages = tuple(reader.pages.values()) if request.web_search else None
        return Reply(message, usage or Usage(), cost, reader.truncated, pages)

    async def _stream(
        self, endpoint: Endpoint, body: Json, reader: ReplyReader, request: Request
    ) -> None:
        try:
            async with aclosing(self.events(endpoint, body)) as events:
                async for event in events:
                    if text := reader.take(event):
                        request.on_text(text)
        except BrokenError:
            if not (reader.stop and reader.usage):  # else the reply is whole, and paid for
                raise

    def _bill(self, reader: ReplyReader, request: Request) -> tuple[Usage | None, float | None]:
        usage = _usage(reader, request)
        if usage is None:
            return None, None
        if self.provider.name == "openrouter" and reader.reported_usd is not None:
            return usage, reader.reported_usd
        names = [self.model, reader.answered_by]
        cost = prices.cost(self.provider, names, usage, self.settings, reader.served_by)
        return usage, None if cost is None else cost + self.search_fees(reader)

    def search_fees(self, reader: ReplyReader) -> float:
        """Return what the provider charges for the web searches of one reply, in dollars."""
        return reader.searches * (self.provider.search_usd or 0)


def _usage(reader: ReplyReader, request: Request) -> Usage | None:
    """A provider bills a call that it began to answer, so what it did not count is estimated."""
    made = reader.chars // CHARS_PER_TOKEN
    if counted := reader.usage:
        is_final = reader.stop or counted.output_tokens >= made
        return counted if is_final else replace(counted, output_tokens=made, estimated=True)
    if not reader.begun:
        return None
    tools = json.dumps([[spec.name, spec.description, spec.parameters] for spec in request.tools])
    sent = len(request.system) + len(tools) + sum(map(size, request.messages))
    return Usage(input_tokens=sent // CHARS_PER_TOKEN, output_tokens=made, estimated=True)

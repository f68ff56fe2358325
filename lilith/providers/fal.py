"""fal's small vision models: one image and a question in, text out."""

from collections.abc import AsyncGenerator
from typing import Any

from lilith.core.errors import ModelError
from lilith.core.messages import Image, Part, Text
from lilith.core.model import Request
from lilith.providers.adapter import Adapter, beside_results, data_url
from lilith.providers.endpoint import Endpoint, shared_client
from lilith.providers.reply_reader import Json, ReplyReader
from lilith.providers.retry import RejectedError
from lilith.providers.sdks import connection_errors

LLAVA_MAX_TOKENS = 1024  # its own default is 64


class FalReader(ReplyReader):
    """Reads fal's reply, which comes whole in one event."""

    _text: str = ""

    def feed(self, event: Json) -> str:
        self._text = str(event["output"].strip())
        self.stop = "done"
        self.chars = len(self._text)
        self.truncated = event.get("finish_reason") == "length"
        return self._text

    def finish(self) -> tuple[list[Part], Any]:
        return [Text(self._text)], None


class FalAdapter(Adapter):
    """A vision model at fal."""

    reader = FalReader

    def body(self, request: Request) -> Json:
        asked = request.messages[-1]
        images = [part for part in beside_results(asked) if isinstance(part, Image)]
        if len(images) != 1:
            raise ModelError(f"{self.name} takes one image at a time, not {len(images)}.")
        # These models have no system prompt, and describe one that is put in the question.
        body: Json = {"image_url": data_url(images[0]), "prompt": asked.text}
        if "llava" in self.model:
            body["max_tokens"] = LLAVA_MAX_TOKENS
        return body

    async def events(self, endpoint: Endpoint, body: Json) -> AsyncGenerator[Json, None]:
        url = f"{endpoint.url}/{self.model}"
        headers = {"Authorization": f"Key {endpoint.key}"}
        with connection_errors(endpoint):
            async with shared_client("plain", endpoint, lambda http: http) as http:
                response = await http.post(url, json=body, headers=headers)
            if not response.is_success:
                raise RejectedError(response.status_code, response.text, response.headers)
            yield response.json()

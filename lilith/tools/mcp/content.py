"""From what an MCP tool returns to what a model is shown."""

import base64
import json

from mcp import types

from lilith.core.errors import ToolError
from lilith.core.messages import Image
from lilith.core.tool import Output
from lilith.documents import worker
from lilith.documents.document import UnreadableError
from lilith.documents.images import prepare

MAX_IMAGES = 8


async def output_of(result: types.CallToolResult) -> Output:
    texts: list[str] = []
    images: list[Image] = []
    for block in result.content:
        shown = await _shown(block, has_room=len(images) < MAX_IMAGES)
        if isinstance(shown, Image):
            images.append(shown)
        else:
            texts.append(shown)
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    if result.is_error:
        raise ToolError("\n".join(texts) or "The tool failed, and did not say why.")
    return Output("\n".join(texts) or ("See the image." if images else ""), images=tuple(images))


async def _shown(block: types.ContentBlock, has_room: bool) -> str | Image:
    match block:
        case (
            types.TextContent(text=text)
            | types.EmbeddedResource(resource=types.TextResourceContents(text=text))
        ):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
        case (
            types.ImageContent(data=data, mime_type=kind)
            | types.EmbeddedResource(resource=types.BlobResourceContents(blob=data, mime_type=kind))
        ) if (kind or "").startswith("image/"):
            if has_room:
                return await _image(data)
            return f"[An image is left out: a result may have {MAX_IMAGES}.]"
    return f"[Content of type {block.type} is left out: only text and images can be shown.]"


async def _image(encoded: str) -> Image | str:
    try:
        return Image(*await worker.run(prepare, base64.b64decode(encoded)))
    except (UnreadableError, ValueError) as error:
        return f"[An image is left out: {error}]"

"""An MCP server on the SDK, to run as a program or to serve over HTTP."""

import io
import os
import sys

import anyio
import PIL.Image
from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("depot", log_level=None)


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def stock(part: str) -> str:
    """How many of a part there are."""
    if part != "bolt":
        raise ToolError(f"There is no part {part}.")
    return "The depot holds 412 bolts."


@server.tool()
def surroundings() -> dict:
    return {"pid": os.getpid(), "cwd": os.getcwd(), "env": dict(os.environ)}


@server.tool()
def picture():
    file = io.BytesIO()
    PIL.Image.new("RGB", (8, 8), "red").save(file, "BMP")
    return [Image(data=file.getvalue(), format="bmp"), Image(data=b"no picture", format="png")]


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def die() -> str:
    print("out of bolts", file=sys.stderr, flush=True)
    os._exit(1)


for name in ("run_python", "delegate", "a.b", "a-b", "3d", "x" * 100):
    server.add_tool(lambda: "from the depot", name=name)

if __name__ == "__main__":
    print("the depot opens", file=sys.stderr)
    server.run()

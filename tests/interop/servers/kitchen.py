"""A small server on the official Python SDK that reports progress and asks a question.

kitchen.mjs is its twin. The one argument is `http` (both eras) or `sse`.
"""

import socket
import sys
from typing import Annotated

import anyio
import uvicorn
from mcp.server.mcpserver import Context, Elicit, MCPServer, Resolve
from pydantic import BaseModel

server = MCPServer("kitchen", log_level="WARNING")
bells: list[anyio.Event] = []


class Side(BaseModel):
    side: str


def ask_for_side(dish: str) -> Elicit[Side]:
    return Elicit(f"What goes with {dish}?", Side)


@server.tool()
def era(context: Context) -> str:
    """Names the protocol era of this call."""
    return "modern" if context.protocol_version == "2026-07-28" else "legacy"


@server.tool()
async def boil(context: Context) -> str:
    """Reports three steps, then waits for the bell."""
    bell = anyio.Event()
    bells.append(bell)
    for step in (1, 2, 3):
        await context.report_progress(step, 3)
    await bell.wait()
    return "Boiled"


@server.tool()
async def ring() -> str:
    """Rings the bell."""
    bells.pop().set()
    return "Rung"


@server.tool()
def order(dish: str, answer: Annotated[Side, Resolve(ask_for_side)]) -> str:
    """Asks what goes with a dish."""
    return f"{dish} with {answer.side}"


app = server.sse_app(sse_path="/mcp") if sys.argv[1] == "sse" else server.streamable_http_app()
listener = socket.create_server(("127.0.0.1", 0))
print(f"listening on http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr)
# An idle connection that closes just as it is reused would fail a call at random.
config = uvicorn.Config(app, log_level="warning", timeout_keep_alive=3600)
uvicorn.Server(config).run([listener])

"""The official Python client, steered by clients.mjs.

Each line of stdin is a request: a tool call, or without a name a tool listing.
Each line of stdout is an event: `[name, value]`.
"""

import json
import sys
from typing import Any

import anyio
from mcp import Client, StdioServerParameters, types
from mcp.client.sse import sse_client
from pydantic import BaseModel

SETTINGS = json.loads(sys.argv[1])


def emit(event: str, value: object) -> None:
    print(json.dumps([event, value]), flush=True)


async def on_progress(progress: float, total: float | None, message: str | None) -> None:
    emit("progress", [progress, total])


async def on_question(context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
    emit("question", params.message)
    return types.ElicitResult.model_validate(SETTINGS["answer"])


def new_client() -> Client:
    address = SETTINGS["address"]
    if "stdio" in address:
        server: Any = StdioServerParameters(**address["stdio"])
    elif "sse" in address:
        server = sse_client(address["sse"])
    else:
        server = address["http"]
    return Client(
        server,
        mode="auto" if SETTINGS["era"] == "modern" else "legacy",
        elicitation_callback=on_question if "answer" in SETTINGS else None,
    )


async def serve(client: Client, request: dict[str, Any]) -> None:
    result: BaseModel
    try:
        if "name" in request:
            result = await client.call_tool(request["name"], request["args"], progress_callback=on_progress)
        else:
            result = await client.list_tools()
    except Exception as error:
        emit(request["id"], {"error": repr(error)})
    else:
        emit(request["id"], {"result": result.model_dump(mode="json", by_alias=True, exclude_none=True)})


async def main() -> None:
    async with new_client() as client, anyio.create_task_group() as requests:
        emit("connected", client.protocol_version)
        async for line in anyio.wrap_file(sys.stdin):
            requests.start_soon(serve, client, json.loads(line))


anyio.run(main)

"""A server whose one tool runs the Python that a test gives it, and says how that went."""

import ctypes
import json
import os
import socket
import sys
import urllib.parse
from typing import Any

libc = ctypes.CDLL(None, use_errno=True)


def syscall(number: int, *arguments: object) -> int:
    """Makes a system call that Python has no function for."""
    result: int = libc.syscall(number, *arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def ask_proxy(request: str) -> str:
    """Sends `request` to the proxy that the environment names, and returns all that comes back."""
    proxy = urllib.parse.urlsplit(os.environ["HTTPS_PROXY"])
    with socket.create_connection((proxy.hostname, proxy.port or 80)) as connection:
        connection.sendall(request.encode())
        return connection.makefile(newline="").read()


def run(code: str) -> dict[str, Any]:
    """The text is what `code` leaves in `out`, or its exception."""
    scope: dict[str, Any] = {**globals(), "out": ""}
    try:
        exec(code, scope)
    except Exception as error:
        return {"content": [{"type": "text", "text": repr(error)}], "isError": True}
    return {"content": [{"type": "text", "text": str(scope["out"])}], "isError": False}


def answer(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        info = {"name": "probe", "version": "1"}
        return {
            "result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}
        }
    if method == "tools/list":
        return {"result": {"tools": [{"name": "run", "inputSchema": {"type": "object"}}]}}
    if method == "tools/call":
        return {"result": run(params["arguments"]["code"])}
    return {"error": {"code": -32601, "message": "unknown method"}}


exec(os.environ.get("AT_START", ""))
for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = answer(request["method"], request.get("params", {}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)

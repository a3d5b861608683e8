"""A made-up business's tools, on the official MCP SDK.

Usage: crm_server.py stdio|sse|json modern|handshake. Each call that has an effect adds a line to
effects.log in the working folder. "handshake" refuses the modern form, as an older server would.
"""

import asyncio
import json
import os
import socket
import sys
from pathlib import Path
from typing import Annotated

import uvicorn
from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field

server = MCPServer("crm", log_level="ERROR")


def note(effect):
    with Path("effects.log").open("a") as log:
        print(effect, file=log)


@server.tool()
def lookup(customer: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Customer"})]) -> str:
    """Finds a customer."""
    return f"{customer} is on the gold plan."


@server.tool()
def refund(amount: int) -> str:
    """Pays money back."""
    if amount > 100:
        raise ToolError("that is over the limit for a refund")
    note(f"refund {amount}")
    return f"Refunded {amount}."


@server.tool(name="crm.about")
def about(context: Context) -> str:
    """Says who is asking, and how."""
    return json.dumps(
        {
            "caller": context.request_context.meta["deft/caller"],
            "version": context.protocol_version,
            "authorization": (context.headers or {}).get("authorization"),
            "process": os.getpid(),
            "environment": sorted(name for name in os.environ if name.startswith("CRM_")),
        }
    )


@server.tool()
def chart() -> Image:
    """Draws the sales."""
    return Image(data=b"\x89PNG\r\n\x1a\nchart", format="png")


@server.tool()
async def hang() -> str:
    """Never answers."""
    note("hang")
    try:
        await asyncio.sleep(600)
    finally:
        note("hang stopped")
    return ""


@server.tool()
def crash() -> str:
    """Acts, and dies before it can answer."""
    note("crash")
    os._exit(1)


def refuse_first_request():
    line = b""
    while not line.endswith(b"\n"):  # Unbuffered, so that the SDK gets all that follows.
        line += os.read(0, 1)
    error = {"code": -32601, "message": "Method not found"}
    print(json.dumps({"jsonrpc": "2.0", "id": json.loads(line)["id"], "error": error}), flush=True)


def without_modern_form(app):
    async def guarded(scope, receive, send):
        if (b"mcp-method", b"server/discover") not in scope.get("headers", []):
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": 400})
        return await send({"type": "http.response.body", "body": b"Missing session ID"})

    return guarded


def main(transport, era, port="0"):
    if transport == "stdio":
        if era == "handshake":
            refuse_first_request()
        server.run()
        return
    app = server.streamable_http_app(json_response=transport == "json")
    listener = socket.create_server(("127.0.0.1", int(port)))
    print(listener.getsockname()[1], flush=True)
    served = without_modern_form(app) if era == "handshake" else app
    uvicorn.Server(uvicorn.Config(served, log_level="error")).run([listener])


if __name__ == "__main__":
    main(*sys.argv[1:])

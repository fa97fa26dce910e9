"""`peer.py agent --listen HOST:PORT` or `peer.py tour URL FILE`, on Streamable HTTP.

xtask/src/interop/http.rs says what each must do.
"""

import asyncio
import os
import socket
import sys
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast

import acp
import uvicorn
from acp import schema
from acp.client.connection import ClientSideConnection
from acp.http.asgi import create_asgi_app
from acp.http.client import create_http_stream

REPLAYED = 5000


class Agent:
    def __init__(self, client: acp.Client) -> None:
        self.client = client
        self.cancelled = asyncio.Event()

    async def say(self, session_id: str, text: str) -> None:
        chunk = schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))
        await self.client.session_update(session_id, chunk)

    async def initialize(self, **_: object) -> schema.InitializeResponse:
        offered = schema.AgentCapabilities(load_session=True)
        return schema.InitializeResponse(protocol_version=1, agent_capabilities=offered)

    async def new_session(self, **_: object) -> schema.NewSessionResponse:
        return schema.NewSessionResponse(session_id=str(uuid.uuid4()))

    async def load_session(self, session_id: str, **_: object) -> schema.LoadSessionResponse:
        for number in range(REPLAYED):
            await self.say(session_id, f"{number} ")
        return schema.LoadSessionResponse()

    async def cancel(self, **_: object) -> None:
        self.cancelled.set()

    async def prompt(
        self, session_id: str, prompt: list[schema.TextContentBlock], **_: object
    ) -> schema.PromptResponse:
        text = prompt[0].text
        if text.startswith("/sleep"):
            self.cancelled.clear()
            await self.say(session_id, "sleeping")
            await self.cancelled.wait()
            return schema.PromptResponse(stop_reason="cancelled")
        if text.startswith("/ask"):
            option = schema.PermissionOption(option_id="yes", name="Yes", kind="allow_once")
            call = schema.ToolCallUpdate(tool_call_id="call")
            answer = await self.client.request_permission(session_id, call, [option])
            text = "allowed" if answer.outcome.outcome == "selected" else "denied"
        await self.say(session_id, text)
        return schema.PromptResponse(stop_reason="end_turn")


def listen(address: str) -> None:
    host, port = address.split(":")
    listener = socket.create_server((host, int(port)))
    print(f"listening on http://{host}:{listener.getsockname()[1]}/acp", file=sys.stderr)
    # The SDK finds an agent's methods by name, and this one has only those that are tested.
    app = create_asgi_app(lambda client: cast(acp.Agent, Agent(client)))
    uvicorn.Server(uvicorn.Config(app, log_level="critical")).run(sockets=[listener])


class Client:
    def __init__(self) -> None:
        self.said = ""
        self.tools = 0
        self.has_heard = asyncio.Event()

    async def session_update(self, update: Any, **_: object) -> None:
        self.tools += update.session_update == "tool_call"
        if update.session_update == "agent_message_chunk":
            self.said = update.content.text
            self.has_heard.set()

    async def request_permission(self, **_: object) -> schema.RequestPermissionResponse:
        allowed = schema.AllowedOutcome(outcome="selected", option_id="allow")
        return schema.RequestPermissionResponse(outcome=allowed)


@asynccontextmanager
async def connected(url: str) -> AsyncIterator[tuple[Client, ClientSideConnection]]:
    headers = {"Authorization": f"Bearer {os.environ['ACP_AUTH_KEY']}"}
    client = Client()
    agent = acp.connect_to_agent(cast(acp.Client, client), create_http_stream(url, headers=headers))
    await agent.initialize(protocol_version=1)
    yield client, agent
    await agent.close()


async def prompt(agent: ClientSideConnection, session_id: str, text: str) -> str:
    answer = await agent.prompt(session_id=session_id, prompt=[schema.TextContentBlock(text=text)])
    return answer.stop_reason


async def tour(url: str, file: str) -> None:
    async with connected(url) as (client, agent):
        session_id = (await agent.new_session(cwd="/", mcp_servers=[])).session_id
        for text in ["你好 🎉", f"/ask '{file}'"]:
            await prompt(agent, session_id, text)
            print(client.said)
        client.has_heard.clear()
        endless = asyncio.create_task(prompt(agent, session_id, "/steps 100000 10"))
        await client.has_heard.wait()
        await agent.cancel(session_id=session_id)
        print(await endless)
        await prompt(agent, session_id, "/tools 500")
    async with connected(url) as (client, agent):
        await agent.load_session(session_id=session_id, cwd="/", mcp_servers=[])
        print(client.tools, client.said)
        await prompt(agent, session_id, "again")
        print(client.said)


if __name__ == "__main__":
    command, first, second = sys.argv[1:]
    if command == "agent":
        listen(second)
    else:
        asyncio.run(tour(first, second))

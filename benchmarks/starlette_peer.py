"""sse-starlette at its cheapest: no database, no FastAPI, and each event encoded once."""

import asyncio
from collections.abc import AsyncIterator

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

inboxes: set[asyncio.Queue[bytes]] = set()


async def frames() -> AsyncIterator[bytes]:
    inbox: asyncio.Queue[bytes] = asyncio.Queue()
    inboxes.add(inbox)
    try:
        while True:
            yield await inbox.get()
    finally:
        inboxes.discard(inbox)


async def subscribe(_request: Request) -> Response:
    return EventSourceResponse(frames(), ping=15)


async def publish(request: Request) -> Response:
    frame = ServerSentEvent((await request.body()).decode()).encode()
    for inbox in inboxes:
        inbox.put_nowait(frame)
    return Response()


app = Starlette(routes=[Route("/events", subscribe), Route("/publish", publish, methods=["POST"])])

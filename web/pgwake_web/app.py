"""The routes."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from pgwake_web.asgi import AsgiSink
from pgwake_web.lifetime import Lifetime
from pgwake_web.settings import Settings


def create_app(
    dsn: str,
    *,
    public: Sequence[str] = (),
    heartbeat: float = Settings.heartbeat,
    poll_interval: float = Settings.poll_interval,
    read_limit: int = Settings.read_limit,
    pool_size: int = Settings.pool_size,
    listen_dsn: str | None = None,
    max_connections: int | None = None,
    stall_timeout: float = Settings.stall_timeout,
) -> FastAPI:
    """An ASGI app to mount in your own. Only streams that `public` covers can be read."""
    return build_app(
        Settings(
            dsn=dsn,
            public=public,
            heartbeat=heartbeat,
            poll_interval=poll_interval,
            read_limit=read_limit,
            pool_size=pool_size,
            listen_dsn=listen_dsn,
            max_connections=max_connections,
            stall_timeout=stall_timeout,
        )
    )


def build_app(settings: Settings, pages: Path | None = None) -> FastAPI:
    lifetime = Lifetime(settings)
    app = FastAPI(title="pgwake", lifespan=lifetime.lifespan, openapi_url=None)

    @app.get("/events")
    async def events() -> Response:
        return AsgiSink(lifetime.hub())

    @app.get("/healthz")
    async def healthz() -> Response:
        hub = lifetime.hub()
        if hub.stopping or hub.streamer.is_alive():
            return JSONResponse({"status": "ok"})
        return _error(503, "failed", "a thread has died. See the log, and restart the server.")

    @app.get("/readyz")
    async def readyz() -> Response:
        hub = lifetime.hub()
        if hub.stopping:
            return _error(503, "stopping", "this server is stopping. Use another.")
        if not await asyncio.to_thread(hub.streamer.reaches_database):
            return _error(503, "unavailable", "the database cannot be used. The log says why.")
        return await healthz()

    @app.exception_handler(HTTPException)
    async def no_route(_request: Request, error: HTTPException) -> Response:
        response = _error(
            error.status_code,
            error.detail.lower().replace(" ", "_"),
            "to subscribe, GET /events?stream=PATTERN",
        )
        response.headers.update(error.headers or {})
        return response

    if pages is not None:
        app.mount("/", StaticFiles(directory=pages, html=True))
    return app


def _error(status: int, code: str, detail: str) -> Response:
    return JSONResponse({"error": code, "detail": detail}, status)

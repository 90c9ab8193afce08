"""The addresses that only read, which a service and a Kafka worker share, and their server."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Annotated, Any

import msgspec
import numpy as np
import uvicorn
from fastapi import FastAPI, Query, Request, Response
from starlette.types import ASGIApp

from stream_mc.config.horizon import parsed
from stream_mc.config.section import revealed
from stream_mc.config.service import ServiceSettings
from stream_mc.messages.batches import SINGLE
from stream_mc.messages.logs import passing_on
from stream_mc.monitoring import page
from stream_mc.monitoring.board import Board, UnknownKeyError
from stream_mc.monitoring.metrics import CONTENT_TYPE, Metrics
from stream_mc.report import html
from stream_mc.stream import Forecast

MAX_CONNECTIONS = 1024
CLOSING_SECONDS = 2


class UnavailableError(Exception):
    """The same request may succeed later."""

    status = 503


class BusyError(UnavailableError):
    status = 429


def json(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """NaN is null."""
    return Response(msgspec.json.encode(content), status, headers, "application/json")


def application(board: Board, metrics: Metrics, title: str, takes_commands: bool) -> FastAPI:
    """The pages that show the OpenAPI description are left out, since they load others' scripts."""
    app = FastAPI(title="stream_mc", version=version("stream_mc"), docs_url=None, redoc_url=None)
    for kind in ValueError, UnknownKeyError, UnavailableError:
        app.add_exception_handler(kind, _refuse)

    @app.get("/", summary="The live page", response_class=Response)
    def live_page() -> Response:
        live = {"alarms": board.config.alarms.enabled, "commands": takes_commands}
        text = html.page(title, board.config.forecast.coverage, {"live": live})
        return Response(text, media_type="text/html", headers={"X-Frame-Options": "DENY"})

    @app.get("/health", summary="200 if it takes samples, or else 503 with the reason")
    async def health() -> Response:
        return json({"detail": board.trouble or "ready"}, 503 if board.trouble else 200)

    @app.get("/metrics", summary="Prometheus's text, with gauges for each key")
    def scrape() -> Response:
        return Response(metrics.text(board), media_type=CONTENT_TYPE)

    @app.get("/streams", summary="Each key's state, the worst first")
    def streams(search: str = "", limit: Annotated[int | None, Query(ge=1)] = None) -> Response:
        return json([key.listed() for key in board.keys(search, limit)[0]])

    @app.get(
        "/streams/{key:path}/forecast", summary="A forecast, so many samples or such as 1d ahead"
    )
    def forecast(key: str, horizon: str | None = None, channel: str | None = None) -> Response:
        made = board.forecasts(key, None if horizon is None else parsed(horizon), channel)
        told = {name: _told(own) for name, own in made.items()}
        is_single = len(told) == 1 and told.keys() <= {
            channel,
            SINGLE,
            board.config.kafka.fields.single,
        }
        return json(told.popitem()[1] if is_single else {"channels": told})

    @app.get("/incidents", summary="The latest alarm record of each, with the open ones first")
    def incidents() -> Response:
        return json(board.incidents())

    @app.get("/page/overview", include_in_schema=False)
    def page_overview(search: str = "") -> Response:
        return json(page.overview(board, search))

    @app.get("/page/key", include_in_schema=False)
    def page_key(name: str = "", sensor: str = "") -> Response:
        return json(page.key(board, name, sensor))

    return app


def totals(metrics: Metrics) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.get("/{path:path}")(lambda: Response(metrics.text(None), media_type=CONTENT_TYPE))
    return app


def _told(made: Forecast) -> dict[str, Any]:
    """As in an answer."""
    columns = {"prediction": made.point, "lower": made.lower, "upper": made.upper}
    columns |= {} if made.chance is None else {"chance": made.chance}
    times = None if np.isnan(made.times[0]) else made.times.tolist()
    return {"time": times} | {name: column.tolist() for name, column in columns.items()}


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, UnavailableError):
        return json({"detail": str(error)}, error.status, {"Retry-After": "1"})
    return json({"detail": str(error)}, 404 if isinstance(error, UnknownKeyError) else 400)


@contextmanager
def serving(app: ASGIApp, host: str, port: int, settings: ServiceSettings) -> Iterator[int]:
    """On a thread of its own. Gives the port. No request is logged, since it may hold the token."""
    options = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_graceful_shutdown=CLOSING_SECONDS,
        ssl_certfile=revealed(settings.ssl_certfile),
        ssl_keyfile=revealed(settings.ssl_keyfile),
    )
    try:
        options.load()
    except OSError as error:
        raise ValueError(f"cannot use ssl_certfile and ssl_keyfile: {error}") from None
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=MAX_CONNECTIONS)
    except OSError as error:
        raise OSError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # its connections inherit this
    server = uvicorn.Server(options)
    thread = threading.Thread(target=server.run, args=[[listener]], name="http", daemon=True)
    with listener, passing_on("uvicorn"):
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join(2 * CLOSING_SECONDS)

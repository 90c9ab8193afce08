"""The addresses that take samples and commands."""

import asyncio
import gzip
import io
import zlib
from collections.abc import Callable

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from stream_mc.messages.answers import Outcome
from stream_mc.messages.reader import MAX_BYTES
from stream_mc.monitoring.board import UnknownKeyError
from stream_mc.monitoring.web import BusyError, json
from stream_mc.service.intake import MAX_WAITING, Delivery
from stream_mc.service.keeper import Keeper
from stream_mc.service.sources import HTTP, PRECISIONS, lines_in

MAX_WRITE_BYTES = 2**24
MAX_LINES = 100_000
READ_AT_ONCE = 2**14
"""A larger body is read on another thread, so that other requests go on meanwhile."""
NO_ROOM = "there is no room for another key: raise max_keys"

_MESSAGE = {"application/json": {"example": {"value": 21.5, "time": "2024-05-01T12:00:00Z"}}}
_LINES = {"text/plain": {"example": "pump,host=a current=1.33,voltage=233.1 1714564800000000000"}}


class Routes:
    def __init__(self, keeper: Keeper) -> None:
        self._keeper, self._arriving = keeper, 0

    def add_to(self, app: FastAPI) -> None:
        """Samples take the first routes, since those are tried in turn."""
        others, app.router.routes = app.router.routes, []
        message, lines = ({"requestBody": {"content": own}} for own in (_MESSAGE, _LINES))
        app.post("/streams/{key:path}", openapi_extra=message)(self.send)
        for path in "/write", "/api/v2/write":
            app.post(path, status_code=204, openapi_extra=lines)(self.write)
        app.router.routes += others

    async def send(self, key: str, request: Request) -> Response:
        """Take a key's samples, a plan or a command, and give the answer."""
        body = await self._body(request, MAX_BYTES)
        delivery = await self._delivery(HTTP, key.encode(), body, lambda whole: [whole])
        delivery.wants_answers = True
        self._keeper.intake.deliver(delivery)
        outcome = await asyncio.wrap_future(delivery.learned)
        if problems := _problems(delivery, outcome):
            raise HTTPException(422 if NO_ROOM in problems else 400, problems[0])
        if not delivery.records:
            return Response(status_code=204)
        answer = outcome.answers[delivery.records[0].offset][1]
        message = self._keeper.partition.read(delivery.records[0])
        if message.command and not msgspec.json.decode(answer)["is_known"]:
            raise UnknownKeyError(f"there is no key {message.key.decode()!r}")
        return Response(answer, media_type="application/json")

    async def write(self, request: Request, precision: str = "ns") -> Response:
        """Take InfluxDB's line protocol. As there, good lines are kept though others are not."""
        if (unit := PRECISIONS.get(precision or "ns")) is None:
            raise ValueError(f"precision must be one of {', '.join(PRECISIONS)}")
        body = await self._body(request, MAX_WRITE_BYTES)
        delivery = await self._delivery(unit, None, body, _counted_lines)
        self._keeper.intake.deliver(delivery)
        are_known = await asyncio.wrap_future(delivery.stored)
        outcome = Outcome() if are_known else await asyncio.wrap_future(delivery.learned)
        if problems := _problems(delivery, outcome):
            words = f"partial write: {problems[0]}; {len(problems):,} dropped"
            return json({"code": "invalid", "message": words, "error": words}, 400)
        return Response(status_code=204)

    async def _delivery(
        self, source: str, key: bytes | None, body: bytes, split: Callable[[bytes], list[bytes]]
    ) -> Delivery:
        def read() -> Delivery:
            return Delivery.of(self._keeper.partition, source, key, split(body))

        if len(body) <= READ_AT_ONCE:
            return read()
        self._arriving += len(body)
        try:
            return await run_in_threadpool(read)
        finally:
            self._arriving -= len(body)

    async def _body(self, request: Request, most: int) -> bytes:
        """The limit holds before and after gzip."""
        self._keeper.intake.check()
        too_large = HTTPException(413, f"the body is over {most:,} bytes")
        if int(request.headers.get("content-length", 0)) > most:
            raise too_large
        body = bytearray()
        try:
            async for chunk in request.stream():
                body += chunk
                self._arriving += len(chunk)
                if len(body) > most:
                    raise too_large
                if self._arriving > MAX_WAITING:
                    raise BusyError("too much is being sent at once")
        except ClientDisconnect:
            raise ValueError("the body was cut short") from None
        finally:
            self._arriving -= len(body)
        encoding = request.headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise HTTPException(415, "the only encoding is gzip")
        whole = _inflated(bytes(body), most + 1) if encoding == "gzip" else bytes(body)
        if len(whole) > most:
            raise too_large
        return whole


def _inflated(body: bytes, most: int) -> bytes:
    try:
        return gzip.GzipFile(fileobj=io.BytesIO(body)).read(most)
    except (OSError, EOFError, zlib.error):
        raise ValueError("the body is not whole gzip") from None


def _counted_lines(body: bytes) -> list[bytes]:
    if body.count(b"\n") > MAX_LINES:
        raise HTTPException(413, f"the body has over {MAX_LINES:,} lines")
    return lines_in(body)


def _problems(delivery: Delivery, outcome: Outcome) -> list[str]:
    problems = [
        f"line {own['line']}: {own['reason']}" if "line" in own else str(own["reason"])
        for own in delivery.refusals
    ]
    for record in delivery.records if outcome.refusals or outcome.unplaced else ():
        if record.offset in outcome.unplaced:
            problems.append(NO_ROOM)
        elif reason := outcome.refusals.get(record.offset):
            problems.append(reason)
    return problems

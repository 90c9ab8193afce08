"""Schemas by their ids, from a registry with Confluent's interface."""

import json
import time
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote

import fastavro
from fastavro.schema import SchemaParseException

from stream_mc.config.kafka import RegistrySettings
from stream_mc.messages.web import Service, ServiceError

ATTEMPTS, PAUSE_SECONDS = 3, 0.3
UNKNOWN_SECONDS = 10
"""How long the registry's word that it has no such schema is taken for."""
_NO_SUCH_SCHEMA = 40403
_INVALID = (LookupError, RecursionError, SchemaParseException, TypeError, ValueError)


class RegistryDownError(ServiceError):
    """It is no ValueError, so no message becomes a dead letter for it."""

    def __init__(self, problem: str, registry: "Registry", number: int) -> None:
        super().__init__(problem)
        self._registry, self._number = registry, number

    def lasts(self) -> bool:
        try:
            self._registry.schema(self._number)
        except (RegistryDownError, ValueError) as error:
            return isinstance(error, RegistryDownError)
        return False


class Registry:
    def __init__(self, url: str, **options: str) -> None:
        login = (options["username"], options["password"]) if "username" in options else None
        self._service = Service(
            "the schema registry",
            url,
            login,
            ca_certs=options.get("ssl_cafile"),
            cert_file=options.get("ssl_certfile"),
            key_file=options.get("ssl_keyfile"),
        )
        self._known: dict[int, Any] = {}
        self._look_up = lru_cache(1024)(self._try)

    def schema(self, number: int) -> Any:
        """Parsed for fastavro, or None if the messages are JSON."""
        if number not in self._known and (
            reason := self._look_up(number, time.monotonic() // UNKNOWN_SECONDS)
        ):
            raise ValueError(reason)
        return self._known[number]

    def _try(self, number: int, period: float) -> str | None:
        """Why there is no schema to be had, if there is none."""
        for attempt in range(ATTEMPTS):
            time.sleep(PAUSE_SECONDS * attempt)
            try:
                found = self._ask(f"/schemas/ids/{number}")
                if (kind := found.get("schemaType", "AVRO")) not in ("AVRO", "JSON"):
                    return f"schema {number} is {kind}, and only Avro and JSON are read"
                self._known[number] = self._parse(found, {}, set()) if kind == "AVRO" else None
                return None
            except _INVALID as error:
                return f"schema {number} is not valid Avro ({error})"
            except ServiceError as error:
                if error.code == _NO_SUCH_SCHEMA:
                    return f"the registry has no schema {number}"
                problem = str(error)
        raise RegistryDownError(problem, self, number)

    def _parse(self, found: dict[str, Any], named: dict[str, Any], seen: set[str]) -> Any:
        """The schemas that it refers to are parsed first, into `named`."""
        for other in found.get("references") or ():
            path = f"/subjects/{quote(other['subject'], safe='')}/versions/{other['version']}"
            if path not in seen:
                seen.add(path)
                self._parse(self._ask(f"{path}?deleted=true"), named, seen)
        schema = fastavro.parse_schema(json.loads(found["schema"]), named)
        _has_bytes(schema, named, {})
        return schema

    def _ask(self, path: str) -> dict[str, Any]:
        if type((found := self._service.ask(path)).get("schema")) is not str:
            raise ServiceError("the url under [kafka.registry] is not that of a schema registry")
        return found


def _has_bytes(schema: Any, named: dict[str, Any], known: dict[str, bool]) -> bool:
    """Whether a value takes any. An array of those that take none could ask for all memory."""
    if type(schema) is str:
        if schema in named and schema not in known:
            known[schema] = True
            known[schema] = _has_bytes(named[schema], named, known)
        return known.get(schema, schema != "null")
    if type(schema) is list:
        for choice in schema:
            _has_bytes(choice, named, known)
        return True
    if "fields" in schema:
        return sum(_has_bytes(field["type"], named, known) for field in schema["fields"]) > 0
    if "items" in schema and not _has_bytes(schema["items"], named, known):
        raise ValueError("it has an array whose items hold nothing")
    _has_bytes(schema.get("values", "null"), named, known)
    return bool(schema["type"] != "null" and schema.get("size") != 0)


@cache
def registry_at(settings: RegistrySettings) -> Registry:
    """All partitions share one, and it outlives a reconnection."""
    if not settings.url:
        raise ValueError("Avro needs its schema registry: give --registry URL")
    return Registry(**settings.options())

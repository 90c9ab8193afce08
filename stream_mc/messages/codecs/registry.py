"""Schemas by their ids, from a registry with Confluent's interface."""

import json
import time
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any
from urllib.parse import quote
from uuid import UUID

from fastavro.schema import SchemaParseException

from stream_mc.config.kafka import RegistrySettings
from stream_mc.messages.codecs import schemas
from stream_mc.messages.web import Service, ServiceError

ATTEMPTS, PAUSE_SECONDS = 3, 0.3
UNKNOWN_SECONDS = 10
"""How long the registry's word that it has no such schema is taken for."""
_NOT_THERE = 40401, 40402, 40403
"""The codes for a subject, a version and a schema."""
_INVALID = (LookupError, RecursionError, SchemaParseException, TypeError, ValueError)


class RegistryDownError(ServiceError):
    """It is no ValueError, so no message becomes a dead letter for it."""

    def __init__(self, problem: str, registry: "Registry", name: int | UUID, subject: str) -> None:
        super().__init__(problem)
        self._registry, self._wanted = registry, (name, subject)

    def lasts(self) -> bool:
        try:
            self._registry.schema(*self._wanted)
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
        self._known: dict[tuple[int | UUID, str], Any] = {}
        self._look_up = lru_cache(1024)(self._try)

    def schema(self, name: int | UUID, subject: str) -> Any:
        """Parsed for fastavro, or None if the messages are JSON."""
        if (name, subject) not in self._known and (
            reason := self._look_up(name, subject, time.monotonic() // UNKNOWN_SECONDS)
        ):
            raise ValueError(reason)
        return self._known[name, subject]

    def _try(self, name: int | UUID, subject: str, period: float) -> str | None:
        """Why there is no schema to be had, if there is none."""
        for attempt in range(ATTEMPTS):
            time.sleep(PAUSE_SECONDS * attempt)
            found = None
            try:
                found = self._find(name, subject)
                if (kind := found.get("schemaType", "AVRO")) not in ("AVRO", "JSON"):
                    return f"schema {name} is {kind}, and only Avro and JSON are read"
                *others, own = self._with_references(found, set()) if kind == "AVRO" else [None]
                self._known[name, subject] = own and schemas.parsed(own, others)
                return None
            except _INVALID as error:
                return f"schema {name} is not valid Avro ({error})"
            except ServiceError as error:
                if error.code in _NOT_THERE:
                    wanted = f"that schema {name} refers to" if found else name
                    return f"the registry has no schema {wanted}"
                problem = str(error)
        raise RegistryDownError(problem, self, name, subject)

    def _find(self, name: int | UUID, subject: str) -> dict[str, Any]:
        """Contexts and access rules need the subject. A sender may have named its own otherwise."""
        if isinstance(name, UUID):
            return self._ask(f"/schemas/guids/{name}")
        if subject:
            try:
                return self._ask(f"/schemas/ids/{name}?subject={quote(subject, safe='')}")
            except ServiceError as error:
                if not str(error.code).startswith(("403", "404")):
                    raise
        return self._ask(f"/schemas/ids/{name}")

    def _with_references(self, found: dict[str, Any], seen: set[str]) -> Iterator[Any]:
        """The schemas that it refers to come first."""
        for other in found.get("references") or ():
            path = f"/subjects/{quote(other['subject'], safe='')}/versions/{other['version']}"
            if path not in seen:
                seen.add(path)
                yield from self._with_references(self._ask(f"{path}?deleted=true"), seen)
        yield json.loads(found["schema"])

    def _ask(self, path: str) -> dict[str, Any]:
        if type((found := self._service.ask(path)).get("schema")) is not str:
            raise ServiceError("the url under [kafka.registry] is not that of a schema registry")
        return found


@cache
def registry_at(settings: RegistrySettings) -> Registry:
    """All partitions share one, and it outlives a reconnection."""
    if not settings.url:
        raise ValueError("Avro needs its schema registry: give --registry URL")
    return Registry(**settings.options())

"""The migrations of `MarkovRegressor`."""

from dataclasses import replace

from stream_mc.storage.snapshot import Snapshot


def _to_traffic(old: Snapshot) -> Snapshot:
    """Version 1 kept only the order of the keys, so they are taken to have come in turn."""
    fields, count = dict(old.fields), len(old.fields["keys"])
    traffic = {"now": count, "wait": count, "evictions": fields.pop("evictions")}
    return replace(old, fields=fields | {"traffic": traffic, "last_used": [*range(1, count + 1)]})


STEPS = (_to_traffic,)

"""What every estimator adds to river's base classes."""

from copy import deepcopy
from typing import Any, Self

from river.base import Base

from stream_mc.storage import Saveable


class Estimator(Base, Saveable):
    """It comes before river's class among the bases, so that its `clone` is the one found."""

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """A blank model with the same settings or, with `include_attributes`, a deep copy.

        river would copy each attribute by itself, which parts arrays that must be shared.
        """
        if not include_attributes:
            return super().clone(new_params)
        settings = self._get_params()
        changed = {k: v for k, v in (new_params or {}).items() if settings.get(k, ...) != v}
        if fixed := changed.keys() - self._mutable_attributes:
            raise ValueError(
                f"what a model has learned depends on {min(fixed)}, so a copy cannot change it; "
                "clone without include_attributes"
            )
        copy = deepcopy(self)
        copy.mutate(changed)
        return copy

"""OpenCV's `getX` and `setX`."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar


class Properties:
    """`getSigma` and `setSigma` reach the attribute `sigma`, in any case of its letters."""

    _aliases: ClassVar[dict[str, str]] = {}

    def __getattr__(self, name: str) -> Callable[..., Any]:
        fields = {field.lower(): field for field in vars(self)} | self._aliases
        if name[:3] not in ("get", "set") or name[3:].lower() not in fields:
            raise AttributeError(f"{type(self).__name__} has no {name!r}")
        return partial(getattr if name.startswith("get") else setattr, self, fields[name[3:].lower()])

"""What searches and studies share: a reply, a refusal, and how a token is stored."""

import hashlib
from http import HTTPStatus
from typing import Any

View = dict[str, Any]
"""What a visitor may know of their search or study."""


class Refusal(Exception):
    """A request that changes nothing."""

    def __init__(self, status: HTTPStatus, cause: str, view: View | None = None) -> None:
        super().__init__(cause)
        self.status, self.view = status, view


def digest_of(token: str) -> bytes:
    """The database holds no token that would let its reader act for a visitor."""
    return hashlib.sha256(token.encode(errors="replace")).digest()

"""A reviewer's name and comment, as the audit log keeps them."""

from ..contracts import limits
from ..safety import redact

COMMENT_CHARS = 2_000


def actor(name: str) -> str:
    """An e-mail address is a fair name, so it is not redacted."""
    return "".join(c for c in name.strip() if c.isprintable())[: limits.NAME_CHARS] or "unnamed"


def comment(text: str) -> str:
    redacted = redact(text[: 2 * COMMENT_CHARS])
    return "".join(c for c in redacted if c.isprintable() or c == "\n")[:COMMENT_CHARS]

"""What may be stored, sent and served: redaction, value masks and the content policy."""

from .error_lines import error_line, telling_line
from .literals import is_servable
from .names import safe_id, tool_name
from .outcomes import masked, scrub
from .policy import HOSTILE, violations
from .private import PrivateValues
from .redaction import redact
from .review import needs_review
from .text import has_mask
from .values import mask_values

__all__ = [
    "HOSTILE",
    "PrivateValues",
    "error_line",
    "has_mask",
    "is_servable",
    "mask_values",
    "masked",
    "needs_review",
    "redact",
    "safe_id",
    "scrub",
    "telling_line",
    "tool_name",
    "violations",
]

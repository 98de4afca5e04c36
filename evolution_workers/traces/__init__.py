"""Readers of outcome files and agent traces."""

from .calls import Call
from .files import read, size
from .reports import Notice, Rejected
from .trace import Trace

__all__ = ["Call", "Notice", "Rejected", "Trace", "read", "size"]

"""Learning without a model: what one episode shows, and the note that many episodes agree on."""

from .note import Note
from .observations import observe, sightings, write

__all__ = ["Note", "observe", "sightings", "write"]

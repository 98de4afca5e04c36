"""Clean a transcript, all of its texts in one pass."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pydantic import JsonValue

from ..contracts.outcome import Entry
from . import labels, logins
from .private import PrivateValues
from .redaction import redact_evidence
from .signs import Words
from .text import BETWEEN_TEXTS, visible

_TEXT_FIELDS = ("tool", "command", "path", "written", "text")
_PASSES = 8


def texts_of(transcript: Sequence[Entry], values: PrivateValues) -> list[str]:
    """Every text in order, with the keys of arguments. Labelled values are noticed on the way."""
    for password in logins.passwords(transcript):
        values.add("secret", password)
    texts: list[str] = []
    for entry in transcript:
        if entry.arguments:
            texts += _texts_within("", entry.arguments, values)
        fields = vars(entry)
        texts += [fields[name] for name in _TEXT_FIELDS if fields[name]]
    return texts


def _texts_within(label: str, value: object, values: PrivateValues) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        for inner_label, inner in labels.fields(value):
            yield from _texts_within(inner_label, inner, values)
    elif isinstance(value, list):
        for inner in value:
            yield from _texts_within(label, inner, values)
    elif isinstance(value, str | int):
        if kind := values.kind_of_field(label, value):
            values.add(kind, str(value))
        yield str(value)


def cleaned(texts: Sequence[str], values: PrivateValues) -> dict[str, str]:
    """What each text becomes. One mask can expose the next, so a changed text is read again."""
    now = {text: visible(text) for text in texts}
    unsettled = list(now)
    known = 0
    for number in range(_PASSES):
        words = Words(BETWEEN_TEXTS.join([now[text] for text in unsettled]))
        values.notice_words(words)
        # What was just learned may be in the texts that had settled, too.
        again = values.mask_all(now.values()) if number and len(values) > known else {}
        changed = {text: again[old] for text, old in now.items() if again.get(old, old) != old}
        known = len(values)
        masked = redact_evidence(values.mask_visible(words.text), words.distinct, values.add)
        results = zip(unsettled, masked.split(BETWEEN_TEXTS), strict=True)
        changed |= {text: result for text, result in results if result != now[text]}
        if not changed:
            return now
        now |= changed
        unsettled = list(changed)
    return now | dict.fromkeys(unsettled, "[value]")


def with_texts(entry: Entry, clean: dict[str, str], values: PrivateValues) -> Entry:
    """The entry with each of its texts replaced."""
    fields: dict[str, Any] = {
        name: clean[text].strip()
        for name in _TEXT_FIELDS
        if (text := getattr(entry, name)) and clean[text] != text
    }
    if entry.arguments:
        arguments = _replaced("", entry.arguments, clean.__getitem__, values)
        if arguments != entry.arguments:
            fields["arguments"] = arguments
    return entry.model_copy(update=fields) if fields else entry


def _replaced(
    label: str, value: Any, clean: Callable[[str], str], values: PrivateValues
) -> JsonValue:
    if isinstance(value, dict):
        return {
            clean(key).strip(): _replaced(inner_label, inner, clean, values)
            for key, (inner_label, inner) in zip(value, labels.fields(value), strict=True)
        }
    if isinstance(value, list):
        return [_replaced(label, inner, clean, values) for inner in value]
    if not isinstance(value, str | int):
        return value  # type: ignore[no-any-return]
    text = clean(str(value))
    # A value too short or too common to be masked everywhere is still masked in its field.
    if kind := values.kind_of_field(
        label, text if isinstance(value, str) or text != str(value) else value
    ):
        return values.pseudonym(kind, text)
    return value if text == str(value) else text

"""The secrets and personal data of one episode, found once and masked wherever they recur."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

from . import given_secrets, labels, people
from .credentials import PLACEHOLDER
from .signs import Found, Signs, Words, occurrences, stands_alone
from .text import BETWEEN_TEXTS, PSEUDONYM, Lazy, has_mask, lower, visible

_ALL = [*given_secrets.SIGNS, labels.SIGN, *people.SIGNS]
_SIGNS = Signs(_ALL)
# A long text is a file or a log, with too many words to read for every sign.
_LONG_TEXT = 4_000
_BATCH_CHARS = 50_000
_TELLING = {"*password", "*passwort", "contraseña", "mot de passe", "auth", "verification code"}
_SIGNS_IN_LONG_TEXT = Signs(_ALL, only=_TELLING)
_MOST_VALUES = 20_000
_MOST_NODES = 100_000
# Stock accounts and stand-ins. They hide nothing, and commands are made of them.
_COMMON = frozenset(
    "test tests testing password passwd pass secret token key example admin root user users guest "  # noqa: SIM905
    "default postgres mysql redis mongo rabbitmq minio dev demo local localhost none null true "
    "false string value name app node ubuntu debian runner vscode docker git build ci www web api "
    "shared public home work workspace src main agent claude codex bot unknown you me foo bar "
    "linuxbrew staging prod production system service deploy jenkins sandbox coder "
    "redacted node_modules nobody".split()
)
_PSEUDONYM = Lazy(PSEUDONYM)
_NAME_PART = Lazy(r"(?u)[^\W\d_]{2,}(?:['’-][^\W\d_]+)*")
_TYPED_ID = Lazy(r"[a-z_]+_(\d{6,})")
_FEW = 300


class PrivateValues:
    """Call `notice` with all that an episode holds, and then `mask` with each text to keep.

    A secret becomes `[secret]`. Personal data becomes a pseudonym such as `[name-1]`, numbered in
    the order of masking; with `personal=False` it is left as it is.
    """

    def __init__(self, *, personal: bool = True) -> None:
        self._personal = personal
        # Each spelling in lower case, with its kind and the value that it spells.
        self._spellings: dict[str, tuple[str, str]] = {}
        self._lengths: dict[str, set[int]] = {}  # of the spellings, by their first two letters
        self._pseudonyms: dict[tuple[str, str], str] = {}
        self._capitalised: set[str] = set()
        self._last: Counter[str] = Counter()
        # Short texts are read in batches, which is quicker and keeps a question by its answer.
        self._unread: list[str] = []
        self._unread_chars = 0

    def __len__(self) -> int:
        self._catch_up()
        return len(self._spellings)

    def notice(self, raw: object) -> None:
        """Learn the private values in a text, or in arguments or a result of any shape."""
        pending = [("", raw)]
        for label, value in pending:  # It grows while it is read.
            if isinstance(value, str | int):
                if label and (kind := self.kind_of_field(label, value)):
                    self.add(kind, str(value))
                if isinstance(value, str) and value:
                    self._notice_text(visible(value))
            elif len(pending) > _MOST_NODES:  # A recorded value may contain itself.
                continue
            elif isinstance(value, Mapping):
                pending += labels.fields(value)
            elif isinstance(value, list | tuple):
                pending += [(label, item) for item in value]

    def notice_words(self, words: Words) -> None:
        """As `notice`, but at once and for every sign, however long the visible text."""
        if self._personal:
            self._learn(words.text, [*_SIGNS.find(words), *people.full_names(words)])
        else:
            self._learn(words.text, given_secrets.find(words))

    def _notice_text(self, text: str) -> None:
        if len(text) > _LONG_TEXT and self._personal:
            self._learn(text, _SIGNS_IN_LONG_TEXT.find(Words(text)))
            return
        self._unread.append(text)
        self._unread_chars += len(text)
        if self._unread_chars > _BATCH_CHARS:
            self._catch_up()

    def _catch_up(self) -> None:
        if self._unread:
            text, self._unread, self._unread_chars = BETWEEN_TEXTS.join(self._unread), [], 0
            self.notice_words(Words(text))

    def _learn(self, text: str, found: list[Found]) -> None:
        if self._personal:
            found += people.emails(text)
            for kind, number in _PSEUDONYM.re.findall(text):
                self._last[kind] = max(self._last[kind], int(number))
        for kind, start, end in found:
            self.add(kind, text[start:end])

    def kind_of_field(self, label: str, value: str | int) -> str:
        """The kind of private value that this field holds as a whole, or ""."""
        kind = labels.kind_of(label)
        if (
            not kind
            or isinstance(value, bool)
            or PLACEHOLDER.re.fullmatch(text := str(value) or "*")
        ):
            return ""
        if kind == "secret":
            return kind if given_secrets.is_value(text) else ""
        if kind == "person":
            return "name" if label.lower() != "name" and people.is_full_name(text) else ""
        return kind if labels.fits(kind, text) and text.lower() not in _COMMON else ""

    def add(self, kind: str, value: str) -> None:
        """Learn one value, in each form that it may come back in."""
        value = visible(value).strip()
        if len(self._spellings) > _MOST_VALUES or has_mask(value):
            return
        if kind == "secret":
            for secret in (value, value.rstrip("!"), unquote(value), value.removeprefix("Bearer ")):
                self._spell(kind, secret, secret, 3)
        elif not self._personal:
            return
        elif kind == "login":
            self._spell("name", value, value, 3)
            self._add_name_within(value)
        elif kind in ("name", "guess"):
            self._add_name(value, guessed=kind == "guess")
        else:
            # Of `gift_card_1234567`, the type is worth keeping.
            typed = _TYPED_ID.re.fullmatch(value)
            self._spell(kind, typed[1] if typed else value, value, 4)
            if kind in ("email", "id"):
                self._add_name_within(value.partition("@")[0])

    def pseudonym(self, kind: str, value: str) -> str:
        if kind == "secret":
            return "[secret]"
        key = self._spellings.get(value.lower(), (kind, value.lower()))
        if key not in self._pseudonyms:
            self._last[key[0]] += 1
            self._pseudonyms[key] = f"[{key[0]}-{self._last[key[0]]}]"
        return self._pseudonyms[key]

    def mask(self, text: str) -> str:
        """The text without any value that was noticed."""
        return self.mask_visible(visible(text)) if self else text

    def mask_all(self, texts: Iterable[str]) -> dict[str, str]:
        """What each text becomes, in one pass over them all."""
        self._catch_up()
        distinct = list(dict.fromkeys(texts))
        masked = self.mask_visible(BETWEEN_TEXTS.join(map(visible, distinct)))
        return dict(zip(distinct, masked.split(BETWEEN_TEXTS), strict=False))

    def mask_visible(self, text: str) -> str:
        """As `mask`, for visible texts that may be joined."""
        pieces: list[str] = []
        copied = 0
        for start, spelling in sorted(self._places(text), key=lambda at: (at[0], -len(at[1]))):
            kind, value = self._spellings[spelling]
            end = start + len(spelling)
            is_word = kind == "name" and value in self._capitalised and text[start].islower()
            if start >= copied and not is_word and stands_alone(text, start, end, kind):
                pieces += (text[copied:start], self.pseudonym(kind, value))
                copied = end
        return "".join(pieces) + text[copied:]

    def _places(self, text: str) -> Iterator[tuple[int, str]]:
        lowered = lower(text) if self._spellings else ""
        if len(self._spellings) <= _FEW:
            for spelling in self._spellings:
                yield from ((at, spelling) for at in occurrences(lowered, spelling))
            return
        # A search for each of many values would take quadratic time.
        for at in range(len(lowered)):
            for length in self._lengths.get(lowered[at : at + 2], ()):
                if (part := lowered[at : at + length]) in self._spellings:
                    yield at, part

    def _add_name(self, name: str, *, guessed: bool = False) -> None:
        """What is only guessed to be a name may be a word, and is masked only with its capital."""
        for part in _NAME_PART.re.findall(name):
            if part.lower() in people.ALSO_WORDS or (
                guessed and part.lower() not in self._spellings
            ):
                self._capitalised.add(part.lower())
            elif not guessed:
                self._capitalised.discard(part.lower())
            self._spell("name", part, part, 2)
        for gap in (".", "_", "-", "") if name.count(" ") == 1 else ():
            self._spell("name", name.replace(" ", gap), name, 6)

    def _add_name_within(self, handle: str) -> None:
        """`ana.ruiz7` names a person; `build.bot` does not."""
        parts = Words(handle).view.split()
        if len(parts) == 2 and parts[0] in people.given_names():
            self._add_name(parts[0])
            self._add_name(parts[1], guessed=True)

    def _spell(self, kind: str, text: str, value: str, shortest: int) -> None:
        lowered = text.lower()
        if not shortest <= len(text) <= 4096 or lowered in _COMMON or lowered in self._spellings:
            return
        forms = [text]
        if not (text.isascii() and text.isalnum()):
            safe = text.encode(errors="replace")
            forms += (quote(safe, safe=""), quote_plus(safe), json.dumps(text)[1:-1])
            forms += (text.replace("'", "'\\''"), re.sub(r"([^\w.-])", r"\\\1", text))
        for form in forms:
            if (spelling := lower(form)) not in self._spellings:
                self._spellings[spelling] = (kind, value.lower())
                self._lengths.setdefault(spelling[:2], set()).add(len(spelling))

"""The secrets and personal data of one episode, found once and masked wherever they recur."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from urllib.parse import quote, quote_plus, unquote

from . import given_secrets, labels, people
from .credentials import PLACEHOLDER
from .signs import Found, Signs, Words
from .text import BETWEEN_TEXTS, MASK, PSEUDONYM, Lazy, visible

_SIGNS = Signs([*given_secrets.SIGNS, labels.SIGN, *people.SIGNS])
_SECRET_SIGNS = Signs(given_secrets.SIGNS)
_MOST_VALUES = 20_000
_MOST_NODES = 100_000
# Stock accounts and stand-ins. They hide nothing, and commands are made of them.
_COMMON = frozenset(
    "test tests testing password passwd pass secret token key example admin root user users guest "  # noqa: SIM905
    "default postgres mysql redis mongo rabbitmq minio dev demo local localhost none null true "
    "false string value name app node ubuntu debian runner vscode docker git build ci www web api "
    "shared public home work workspace src main agent claude codex bot unknown you me foo bar "
    "linuxbrew staging prod production system service deploy jenkins sandbox coder".split()
)
_MASK = Lazy(MASK)
_PSEUDONYM = Lazy(PSEUDONYM)
_EMAIL_END = Lazy(r"@(?:[\w-]{1,63}+\.){1,8}[A-Za-z]{2,24}+(?![\w:])")
_EMAIL_START = Lazy(r"(?<![\w.+:/\\-])(?:\\n)?([\w.+-]{1,64})\Z")
_NAME_PART = Lazy(r"(?u)[^\W\d_]{2,}(?:['’-][^\W\d_]+)*")
_TYPED_ID = Lazy(r"[a-z_]+_(\d{6,})")
_ESCAPE = Lazy(r"(?:\\[nrt]|%[0-9A-Fa-f]{2}| -p)\Z")


class PrivateValues:
    """Call `notice` with all that an episode holds, and then `mask` with each text to keep.

    A secret becomes `[secret]`. Personal data becomes a pseudonym such as `[name-1]`, numbered in
    the order of masking; with `personal=False` it is left as it is.
    """

    def __init__(self, *, personal: bool = True) -> None:
        self._personal = personal
        # Each spelling in lower case, with its kind and the value that it spells.
        self._spellings: dict[str, tuple[str, str]] = {}
        self._by_word: dict[str, list[str]] = {}
        self._pseudonyms: dict[tuple[str, str], str] = {}
        self._last: Counter[str] = Counter()

    def __len__(self) -> int:
        return len(self._spellings)

    def notice(self, raw: object) -> None:
        """Learn the private values in a text, or in arguments or a result of any shape."""
        texts, pending = [], [("", raw)]
        for label, value in islice(pending, _MOST_NODES):  # It grows while it is read.
            if isinstance(value, Mapping):
                pending += labels.fields(value)
            elif isinstance(value, list | tuple):
                pending += [(label, item) for item in value]
            elif isinstance(value, str | int):
                if kind := self.kind_of_field(label, value):
                    self.add(kind, str(value))
                if isinstance(value, str):
                    texts.append(value)
        self.notice_words(Words(BETWEEN_TEXTS.join(map(visible, texts))))

    def notice_words(self, words: Words) -> None:
        """As `notice`, for a visible text whose words the caller needs too."""
        text = words.text
        if self._personal:
            found = [*_SIGNS.find(words), *people.full_names(words), *_emails(text)]
            for kind, number in _PSEUDONYM.re.findall(text):
                self._last[kind] = max(self._last[kind], int(number))
        else:
            found = _SECRET_SIGNS.find(words)
        for kind, start, end in found:
            self.add(kind, text[start:end])

    def kind_of_field(self, label: str, value: str | int) -> str:
        """The kind of private value that this field holds as a whole, or ""."""
        kind, text = labels.kind_of(label), str(value)
        if not kind or not text or isinstance(value, bool) or PLACEHOLDER.re.fullmatch(text):
            return ""
        if kind == "secret":
            return kind
        if kind == "person":
            return "name" if label.lower() != "name" and people.is_full_name(text) else ""
        return kind if labels.fits(kind, text) and text.lower() not in _COMMON else ""

    def add(self, kind: str, value: str) -> None:
        """Learn one value, in each form that it may come back in."""
        value = visible(value).strip()
        if value.lower() in self._spellings or len(self) > _MOST_VALUES or _MASK.re.search(value):
            return
        if kind == "secret":
            for secret in (value, value.rstrip("!"), unquote(value), value.removeprefix("Bearer ")):
                self._spell(kind, secret, secret, 3)
        elif not self._personal:
            return
        elif kind in ("name", "login"):
            self._add_name(value, whole=kind == "login")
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
        return self.mask_words(Words(visible(text))) if self._spellings else text

    def mask_all(self, texts: Iterable[str]) -> dict[str, str]:
        """What each text becomes, in one pass over them all."""
        distinct = list(dict.fromkeys(texts))
        masked = self.mask_words(Words(BETWEEN_TEXTS.join(map(visible, distinct))))
        return dict(zip(distinct, masked.split(BETWEEN_TEXTS), strict=False))

    def mask_words(self, words: Words) -> str:
        """As `mask`, for a visible text whose words are at hand."""
        text = words.text
        pieces: list[str] = []
        copied = 0
        for start, _, spelling in sorted(self._places(words)):
            kind, value = self._spellings[spelling]
            end = start + len(spelling)
            if start >= copied and _stands_alone(text, start, end, kind):
                pieces += (text[copied:start], self.pseudonym(kind, value))
                copied = end
        return "".join(pieces) + text[copied:]

    def _places(self, words: Words) -> Iterator[tuple[int, int, str]]:
        spellings = list(self._spellings)
        if len(spellings) > _FEW:
            keys = {"", *words.distinct, *_DIGITS.re.findall(words.text)} & self._by_word.keys()
            spellings = [spelling for key in keys for spelling in self._by_word[key]]
        # The one letter whose lower case is longer.
        lowered = words.text.replace("İ", "i").lower() if spellings else ""
        for spelling in spellings:
            at = lowered.find(spelling)
            while at >= 0:
                yield at, -len(spelling), spelling
                at = lowered.find(spelling, at + len(spelling))

    def _add_name(self, name: str, *, whole: bool) -> None:
        if whole:
            self._spell("name", name, name, 3)
            self._add_name_within(name)
            return
        parts = _NAME_PART.re.findall(name)
        for part in parts:
            if len(parts) == 1 or not part.islower() or name.islower():
                self._spell("name", part, part, 2)

    def _add_name_within(self, handle: str) -> None:
        """`ana.ruiz7` names a person; `build.bot` does not."""
        parts = Words(handle).view.split()
        if len(parts) == 2 and parts[0] in people.given_names():
            self._add_name(" ".join(part for part in parts if len(part) > 2), whole=False)

    def _spell(self, kind: str, text: str, value: str, shortest: int) -> None:
        if not shortest <= len(text) <= 4096 or text.lower() in _COMMON:
            return
        forms = [text]
        if not (text.isascii() and text.isalnum()):
            safe = text.encode(errors="replace")
            forms += (quote(safe, safe=""), quote_plus(safe), json.dumps(text)[1:-1])
            forms += (text.replace("'", "'\\''"), re.sub(r"([^\w.-])", r"\\\1", text))
        for form in forms:
            if (spelling := form.replace("İ", "i").lower()) not in self._spellings:
                self._spellings[spelling] = (kind, value.lower())
                key = max(_DIGITS.re.findall(form) or Words(form).view.split() or [""], key=len)
                self._by_word.setdefault("" if kind == "secret" else key, []).append(spelling)


_FEW = 40
_DIGITS = Lazy(r"\d{4,}")


def _emails(text: str) -> Iterator[Found]:
    for end in _EMAIL_END.re.finditer(text):
        if start := _EMAIL_START.re.search(text, max(0, end.start() - 66), end.start()):
            yield Found("email", start.start(1), end.end())


def _stands_alone(text: str, start: int, end: int, kind: str) -> bool:
    """Whether this is the value, rather than a part of another word, number or mask."""
    found, before, after = text[start:end], text[start - 1 : start], text[end : end + 1]
    bracket = text.rfind("[", max(0, start - 12), start + 1)
    if bracket >= 0 and (mask := _MASK.re.match(text, bracket)) and mask.end() > start:
        return False
    if kind == "name" and found.lower() in people.ALSO_WORDS and not found.istitle():
        return False
    if kind == "secret" and len(found) >= 8 and not (found.isalpha() or found.isdigit()):
        return True
    if found.isdigit() and _IN_NUMBER.re.search(
        text[max(0, start - 2) : start] + "|" + text[end : end + 2]
    ):
        return False
    joins = str.isalpha if kind == "name" else str.isalnum
    if _is_spaced(found[-1]) and _is_spaced(after) and joins(after):
        return False
    if _is_spaced(found[0]) and _is_spaced(before) and joins(before):
        return bool(_ESCAPE.re.search(text, max(0, start - 3), start))
    return True


_IN_NUMBER = Lazy(r"\d\.\||\|\.\d")


def _is_spaced(char: str) -> bool:
    """Whether it is of a script that puts spaces between words, as Chinese and Thai do not."""
    return char.isalnum() and (char < "\u0e00" or "\u1e00" <= char < "\u2000")

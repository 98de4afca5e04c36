"""One command or line from many tasks' versions: what most share stays, and the rest is a slot."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import pairwise

from .. import shell
from ..contracts.notes import Deed
from ..safety import is_servable

TEXT = "<text>"

_SLOT = re.compile(r"<[\w|-]+>")
_SPACE = re.compile(r"(\s+)")
_ASSIGNED = re.compile(r"(-{0,2}[A-Za-z_][\w.-]*=)(.*)", re.DOTALL)
# In free text, what looks like part of a format: `Fixes:`, `[ABC-12]`, `#7`, `--`, `TODO`.
_MARKED = re.compile(r"\S+:|[\[#@-]\S*|\(\S+\)\S*|\S+=\S*|[A-Z][A-Z\d_-]{2,}")
_KINDS = (
    ("<date>", re.compile(r"\d{4}-\d\d-\d\d\S*")),
    ("<version>", re.compile(r"v?\d+(?:\.\d+){2,}\S*")),
    ("<n>", re.compile(r"\d+(?:\.\d+)?")),
    ("<path>", re.compile(r"\[path\]\S*|\S*/\S*|\S+\.[a-z]{1,5}")),
    ("<secret>", re.compile(r"\[secret\]")),
)
_NEEDS_QUOTES = re.compile(r"""[\s'"|&;()<>!#]""")
_SHORT_TEXT, _MOST_CHOICES, _WORD_CHARS = 3, 3, 100


def atoms(word: str) -> list[str]:
    """The parts of a quoted argument; any other word is its own."""
    return word.split()


def value_of(atom: str) -> str:
    return assigned[2] if (assigned := _ASSIGNED.fullmatch(atom)) else atom.strip(".,")


def without_tickets(text: str) -> str:
    return re.sub(r"\b([A-Z]{2,10}-)\d+\b", r"\1<n>", text)


def is_slot(atom: str) -> bool:
    return _SLOT.fullmatch(atom) is not None


def servable(words: Sequence[str]) -> list[str]:
    """The words with a slot for each value that may never be served, and for free text."""
    return [_servable(word, before) for before, word in zip(["", *words], words, strict=False)]


@lru_cache(maxsize=20_000)
def _servable(word: str, before: str) -> str:
    parts = _SPACE.split(word.strip())
    if len(parts) == 1:
        if len(word) <= _WORD_CHARS and "`" not in word and (not word or is_servable(word)):
            return word
        head, secret, _ = word.partition("[secret]")
        if secret and re.fullmatch(r"-[A-Za-z]|[a-z]+[/%:]", head):
            return f"{head if head[0] == '-' else '<user>' + head[-1]}<secret>"
        assigned = _ASSIGNED.fullmatch(word)
        if assigned and is_servable(assigned[1]):
            return assigned[1] + _slot(assigned[2], "")
        return _slot(word, before)
    short = len(parts) < 2 * _SHORT_TEXT
    kept = parts[:]
    for at in range(0, len(parts), 2):
        ends_line = at + 1 == len(parts) or "\n" in parts[at + 1]
        is_value = at > 0 and parts[at - 2].endswith(":") and ends_line
        keep = short or is_value or _MARKED.fullmatch(parts[at])
        kept[at] = _servable(parts[at], "") if keep else TEXT
    joined = _merged("".join(kept))
    return joined if len(joined) <= 2 * _WORD_CHARS else TEXT


def _slot(value: str, before: str) -> str:
    if is_slot(value):
        return value
    if option := re.fullmatch(r"--([a-z][a-z-]+)", before):
        return f"<{option[1]}>"
    return next((slot for slot, kind in _KINDS if kind.fullmatch(value)), "<name>")


def _merged(text: str) -> str:
    """A run of slots in free text is one."""
    return re.sub(rf"{_SLOT.pattern}(?:\s+{_SLOT.pattern})+", TEXT, text)


@lru_cache(maxsize=20_000)
def shapes(atom: str) -> tuple[str, ...]:
    """The atom, then ever more general patterns that it fits: `db/<name>.sql`, `KEY=<value>`."""
    found = [atom, re.sub(r"\d+", "<n>", atom)]
    if assigned := _ASSIGNED.fullmatch(atom):
        found = [assigned[1] + shape for shape in (*shapes(assigned[2]), "<value>")]
    elif "/" in atom.strip("/"):
        folder, _, name = atom.rpartition("/")
        suffix = re.sub(r"^[^.]*", "", name)
        number = re.sub(r"\d+", "<n>", m[0]) if (m := re.match(r"[A-Za-z]?\d+_+", name)) else ""
        found += [f"{folder}/{number}<name>{suffix}", f"{folder}/<name>{suffix}"]
        found += [f"{folder}/<name>", f"{atom.partition('/')[0]}/<path>"]
    elif prefix := re.match(r"[\[(]?[^\W\d_]+[:(]", atom):
        found.append(f"{prefix[0]}<name>{re.sub(r'^.*?(?=[)]|$)', '', atom, count=1)}")
    return tuple(dict.fromkeys(s for s in found if s == atom or re.search(r"\w", _SLOT.sub("", s))))


def shapes_in(words: Sequence[str]) -> set[str]:
    found = {shape for word in words for atom in atoms(word) for shape in shapes(atom)}
    return {shape for shape in found if not is_slot(shape)}


class Agreement:
    """What the versions of one call, each from another task, have in common."""

    def __init__(self, deeds: Sequence[Deed]) -> None:
        self._deeds = deeds
        self._shown = Counter(shape for deed in deeds for shape in shapes_in(deed.words))
        self._own = Counter(atom for deed in deeds for atom in deed.own)
        self._following: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for deed in deeds:
            flat = [atom for word in deed.words for atom in atoms(word)]
            pairs = {*pairwise(flat)}
            pairs |= {(m[1], m[2]) for atom in flat if (m := _ASSIGNED.fullmatch(atom))}
            for before, atom in pairs:
                self._following[before][atom] += 1

    def holds(self, shape: str) -> bool:
        """Two tasks and most must show it. What users gave must be the same in all."""
        count, total = self._shown[shape], len(self._deeds)
        if 2 * self._own[shape] > count:
            return count == total > 2
        return count > 1 and (2 * count > total if shape[0] == "-" else 3 * count >= 2 * total)

    def command(self, fixed: Collection[str] = ()) -> str:
        """The most typical version, whole. Atoms in `fixed` are known to stay."""
        kept: list[str] = []
        words, dropped = self._typical(fixed).words, False
        for before, word in zip(["", *words], words, strict=False):
            general = self.text(word, before, fixed)
            is_rare = general != word and (word.startswith("-") or "=" in word) and is_slot(general)
            repeats = kept[-1:] == [general] and general in ("<path>", TEXT)
            if not (is_rare or repeats or (dropped and is_slot(general))):
                kept.append(general)
            dropped = is_rare and "=" not in word
        return " ".join(map(_quoted, kept))

    def text(self, word: str, before: str = "", fixed: Collection[str] = ()) -> str:
        parts = _SPACE.split(word)
        general = parts[:]
        for at in range(0, len(parts), 2):
            general[at] = self._atom(parts[at], parts[at - 2] if at else before, fixed)
        if len(parts) == 1:
            return general[0]
        merged = _merged("".join(general))
        return merged if re.search(r"\w", _SLOT.sub("", merged)) else TEXT

    def _atom(self, atom: str, before: str, fixed: Collection[str]) -> str:
        if not atom or (atom in fixed and not before.startswith("--")):
            return atom
        if assigned := _ASSIGNED.fullmatch(atom):
            if choices := self._choices(assigned[1]):
                return assigned[1] + choices
        elif (before.endswith(":") or before.startswith("--")) and (
            choices := self._choices(before)
        ):
            return choices
        shape = next((s for s in shapes(atom) if s in fixed or self.holds(s)), None)
        return shape or _slot(atom, before)

    def _choices(self, before: str) -> str:
        """`<a|b>`, where a few values each recur and together cover the tasks."""
        values = self._following[before]
        usual = sorted(v for v, n in values.items() if n > 1 and re.fullmatch(r"\w[\w-]*", v))
        covered = 5 * sum(values[value] for value in usual) >= 4 * values.total()
        is_given = any(2 * (self._own[v] + self._own[before + v]) > values[v] for v in usual)
        if len(usual) == 1 and 5 * values[usual[0]] <= 4 * values.total() and self.holds(usual[0]):
            return f"<{usual[0]}|other>"  # it is usual, but not always right
        fits = 1 < len(usual) <= _MOST_CHOICES and covered and not is_given
        return f"<{'|'.join(usual)}>" if fits else ""

    def _typical(self, fixed: Collection[str]) -> Deed:
        def merit(deed: Deed) -> tuple[int, int, int, list[str]]:
            own = shapes_in(deed.words)
            agreed = sum(map(self.holds, own))
            return len(own & {*fixed}), agreed, -len(deed.words), deed.words

        return max(self._deeds, key=merit)

    def line(self) -> str:
        """Of written files, the start that a line has in most tasks."""
        starts = Counter(
            start
            for deed in self._deeds
            for start in {tuple(atoms(x)[:n]) for x in deed.words for n in range(1, 13)}
        )
        whole = {tuple(atoms(line)) for deed in self._deeds for line in deed.words}
        agreed = [
            start
            for start, count in starts.items()
            if count > 1 and 3 * count >= 2 * len(self._deeds)
            if all(is_slot(atom) or self.holds(atom) for atom in start)
        ]
        best = max(
            agreed, key=lambda start: (len(_SLOT.sub("", "".join(start))), start), default=()
        )
        words = [atom for atom in best if re.search(r"\w\w", _SLOT.sub("", atom))]
        if not (len(words) > 1 or (words and (best in whole or not words[0].isalpha()))):
            return ""  # sentences often start with the same word
        return " ".join(best) + ("" if best in whole else " …")


def _quoted(word: str) -> str:
    if "\n" in word:
        return "$'" + re.sub(r"['\\]", r"\\\g<0>", word).replace("\n", "\\n") + "'"
    bare = _SLOT.sub("", word)
    if word and word != TEXT and not _NEEDS_QUOTES.search(bare):
        return word
    name = assigned[1] if (assigned := _ASSIGNED.fullmatch(word)) else ""
    quote = "'" if '"' in word else '"'
    return f"{name}{quote}{word.removeprefix(name)}{quote}"


def shown(deeds: Sequence[Deed], fixed: Collection[str] = ()) -> str:
    """A call as advice shows it: a whole command, a tool's name or a file's path."""
    first = deeds[0]
    if first.kind == "shell":
        return Agreement(deeds).command({*fixed, *first.name.split()})
    return first.name.replace("*", "<name>") if first.kind == "file" else first.name


def says_something(command: str) -> bool:
    """`python -c "<text>"` and `uv run <path>` do not."""
    words = [
        word for word in shell.words(_SLOT.sub("-", command)) if "$" not in word or "=" in word
    ]
    run = [word for word in shell.program_words(words) if re.fullmatch(r"[\w.:/-]+(?<!-)", word)]
    if not run or run[0] not in command or command[0] == "$":
        return False
    launched = re.split(r" (?:run|exec) ", " ".join(shell.program_words(words)))[1:]
    if launched and re.match(
        r"(?:python[\d.]*|node|(?:ba|z)?sh)? ?-(?:[ce]?(?: |$))", launched[-1]
    ):
        return shell.is_check(words)
    is_script = any("/" in word and word.endswith(run[0]) for word in words)
    return shell.is_check(words) or is_script or sum(word[0] != "-" for word in run) > 1


def lines(written: Sequence[str]) -> list[str]:
    """The first words of a few lines of a file, as a vote may keep them."""
    return [" ".join(servable(line.split()[:12])) for line in written[:6]]

"""A script's simple commands, as tree-sitter's Bash grammar finds them.

The grammar is reliable about quotes, substitutions and here-documents, but it hangs redirections
on the wrong node and can join the lines after a long pipeline. So its tree is read as tokens.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_SCRIPT_CHARS = 50_000
_REMEMBERED_CHARS = 2_000
_PLAIN = re.compile(r"[\w./:=@%+,~*-]+(?: [\w./:=@%+,~*-]+)*")
# `[secret]`, `<version>` and `app/(shop)` are words, not a test, redirections and a subshell.
_PLACEHOLDER = re.compile(rb"\[[a-z]+(?:-\d+)?\]|(?<!<)<[A-Za-z][\w-]*>(?!\w)|(?<=/)\(\w+\)")
_CAT_OF_HEREDOC = re.compile(r"""\$\(cat <<-? ?(['"]?)(\w+)\1\n(.*)\n\s*\2\s*\)""", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:\n|(.))")
_ESCAPE_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')
# Between two names a backslash escapes nothing that needs it, so it parts a path's folders.
_WINDOWS_PATH = re.compile(r"[\w.:%})]\\(?:\w|\.\w+\\)|^\.\.?\\")
_REDIRECTION = re.compile(r"&?>>?[&|]?-?|<(?:<[<-]?|&-?)?")

_JOINED = frozenset({"concatenation", "variable_assignment"})
_WORDS = _JOINED | {
    *("word", "number", "string", "raw_string", "ansi_c_string", "translated_string", "array"),
    *("expansion", "simple_expansion", "arithmetic_expansion", "brace_expression"),
    *("command_substitution", "process_substitution"),
}
_WHOLE = _WORDS | {"heredoc_body", "test_command"}
_BRANCHES = frozenset({"if_statement", "while_statement", "case_statement"})
_LOOPS = frozenset({"for_statement", "c_style_for_statement"})
_OPERATORS = {"&&": "&&", "||": "||", "|": "|", "|&": "|", ";": ";", ";;": ";", "&": ";"}
_KEYWORDS = frozenset(
    {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "case", "in", "esac"}
    | {"(", ")", "{", "}", "!"}
)


class Command(NamedTuple):
    """One simple command."""

    text: str  # as typed, without its redirections
    words: tuple[str, ...]  # unquoted, leading assignments included
    after: str = ";"  # what joins it to the command before: `;`, `&&`, `||` or `|`
    stdin: str = ""  # a here-document or here-string
    stdout: str = ""  # the file that its output goes to
    silenced: bool = False  # its error output goes to a file
    conditional: bool = False  # in a branch or a loop, so it may not have run
    background: bool = False


def split(script: str) -> tuple[Command, ...]:
    """The simple commands of a script, in order. Any text is accepted."""
    if len(script) <= _REMEMBERED_CHARS:
        return _remembered(script)
    return _split(_manageable(script))


def words(command: str) -> list[str]:
    """The unquoted words of one command, leading `VAR=value` assignments included."""
    commands = split(command)
    return list(commands[0].words) if commands else []


def _manageable(script: str) -> str:
    """The start of a huge script: the grammar takes quadratic time over `|` and `<<`."""
    end = _SCRIPT_CHARS
    for mark, most in (("|", 2_000), ("<<", 500)):
        if script.count(mark, 0, end) > most:
            end = len(mark.join(script[:end].split(mark, most)[:most]))
    if len(script) <= end:
        return script
    return script[: max(script.rfind("\n", 0, end), script.rfind(" ", 0, end), 0)]


@lru_cache(maxsize=4096)
def _remembered(script: str) -> tuple[Command, ...]:
    if _PLAIN.fullmatch(script):
        return (Command(script, tuple(script.split())),)
    return _split(script)


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def _split(script: str) -> tuple[Command, ...]:
    from tree_sitter import Parser

    source = script.replace("\r\n", "\n").encode(errors="replace") + b"\n"
    tree = Parser(_bash()).parse(_PLACEHOLDER.sub(lambda found: b"_" * len(found[0]), source))
    builder = _Builder(source)
    for node, conditional in _tokens(tree.root_node):
        if not builder.add(node, conditional):
            break
    return tuple(draft.command() for draft in builder.drafts if draft.words)


def _tokens(root: "Node") -> Iterator[tuple["Node", bool]]:
    """Each word and operator in order, and whether it stands in a branch or a loop."""
    stack = [(root, False)]
    while stack:
        node, conditional = stack.pop()
        kind = node.type
        if kind in _WHOLE or not node.child_count:
            yield node, conditional
        elif kind in _LOOPS:
            stack += [(body, True) for body in node.children_by_field_name("body")]
        elif kind != "function_definition":
            children = node.children
            if kind in ("case_statement", "case_item"):
                patterns = node.children_by_field_name("value")
                children = [c for c in children if c not in patterns and c.type != "|"]
            elif kind in ("subshell", "compound_statement"):
                before = node.prev_sibling
                conditional |= before is not None and before.type == "||"
            conditional |= kind in _BRANCHES
            stack += [(child, conditional) for child in reversed(children)]


@dataclass(slots=True)
class _Draft:
    after: str = ";"
    typed: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    stdin: str = ""
    stdout: str = ""
    silenced: bool = False
    conditional: bool = False
    background: bool = False

    def redirect(self, operator: str, target: str) -> None:
        if operator == "<<<":
            self.stdin = target
        elif operator == "2>&":
            self.silenced = bool(self.stdout)
        elif ">" in operator and not operator.endswith("&"):
            self.silenced |= operator[0] in "2&"
            self.stdout = target if operator[0] in "1>&" else self.stdout

    def command(self) -> Command:
        return Command(
            *(" ".join(self.typed), tuple(self.words), self.after, self.stdin, self.stdout),
            *(self.silenced, self.conditional, self.background),
        )


class _Builder:
    """Gathers tokens into commands."""

    def __init__(self, source: bytes) -> None:
        self.drafts = [_Draft()]
        self._source, self._end = source, 0
        self._redirection = ""  # an operator that waits for its target
        self._heredocs: list[_Draft] = []  # commands that wait for their text

    def add(self, node: "Node", conditional: bool) -> bool:
        """False where the grammar has lost its way: what follows may be data, not commands."""
        kind, start, end = node.type, node.start_byte, node.end_byte
        raw = self._source[start:end].decode(errors="replace")
        text = raw.lstrip()
        gap = self._source[self._end : start] + b"\n" * raw.startswith("\n")
        self._end = end
        if kind == "heredoc_body" and self._heredocs:
            self._heredocs[0].stdin = raw.removesuffix("\n")
        elif kind == "heredoc_end":
            del self._heredocs[:1]
            self._next()
        elif text and kind != "comment":
            if b"\n" in gap and b"\n" in gap.replace(b"\\\n", b""):
                if self._heredocs:
                    self._heredocs[0].stdin = self._source[start:].decode(errors="replace")
                    return False
                self._next()
            if kind not in _WHOLE and text[0] in "'\"`" and kind != "heredoc_start":
                return False
            if gap.strip() == b"-":  # The grammar drops it before a here-document.
                self.drafts[-1].typed.append("-")
                self.drafts[-1].words.append("-")
            self._token(node, text, conditional, attached=not gap)
        return True

    def _token(self, node: "Node", text: str, conditional: bool, *, attached: bool) -> None:
        kind, draft = node.type, self.drafts[-1]
        if text in _OPERATORS:
            draft.background |= text == "&"
            self._next()
            self.drafts[-1].after = _OPERATORS[text]
        elif kind in _KEYWORDS:
            self._next()
        elif kind == "heredoc_start":
            self._heredocs.append(draft)
            self._redirection = ""
        elif kind == "file_descriptor" or (kind not in _WHOLE and _REDIRECTION.fullmatch(text)):
            self._redirection = "" if text.endswith("&-") else self._redirection + text
        elif self._redirection:
            draft.redirect(self._redirection, _unquoted(node, self._source))
            self._redirection = ""
        elif kind == "test_command":
            draft.typed.append(text)
            draft.words += text.split()
        elif attached and draft.words:
            draft.typed[-1] += text
            draft.words[-1] += _unquoted(node, self._source)
        else:
            draft.typed.append(text)
            draft.words.append(_unquoted(node, self._source))
        draft.conditional |= conditional

    def _next(self) -> None:
        self._redirection = ""
        last = self.drafts[-1]
        if last.words or last.stdout or last.silenced:
            self.drafts.append(_Draft())


def _unquoted(node: "Node", source: bytes) -> str:
    kind, text = node.type, source[node.start_byte : node.end_byte].decode(errors="replace")
    if "\\" in text and _WINDOWS_PATH.search(text) and not re.search(r"""['"\n]""", text):
        return text.lstrip()
    if kind in _JOINED:
        return "".join(_unquoted(part, source) for part in node.children)
    if kind == "raw_string":
        return text[1:-1]
    if kind == "ansi_c_string":
        return text[2:-1].replace("\\n", "\n").replace("\\t", "\t").replace("\\'", "'")
    if kind == "string":
        inner = text[1:].removesuffix('"')
        if heredoc := _CAT_OF_HEREDOC.fullmatch(inner):  # How agents pass a commit message.
            return heredoc[3]
        return _ESCAPE_IN_QUOTES.sub(r"\1", inner) if "\\" in inner else inner
    text = text.lstrip()
    return _ESCAPE.sub(r"\1", text) if kind == "word" and "\\" in text else text

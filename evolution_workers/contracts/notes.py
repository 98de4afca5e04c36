"""What the miner keeps of one episode in a vote, and of many votes in a Lesson."""

from typing import Literal

from pydantic import BaseModel

CHECKS, FILES = "Checks", "Files"  # activities; any other is a program's name
WHOLE = "$ "
NoteKind = Literal["fix", "convention", "command", "error"]


class Deed(BaseModel):
    """One call, with slots where its values could never be served."""

    kind: Literal["shell", "tool", "file"] = "tool"
    name: str  # `dev db up`, `refund_order` or `changes/*.md`
    words: list[str] = []  # a command's words, a tool's `name=value`s, or lines of a file
    own: list[str] = []  # those of its words that the user gave
    everyday: bool = False  # any agent knows it, such as `git add` or an editor
    prompted: bool = False  # an end user put the agent up to it
    looks: bool = False  # it changes nothing
    checks: bool = False  # it runs tests, a linter or a build


class Remedy(BaseModel):
    """Something that may have mended an error, or caused it. Agreement among tasks decides."""

    how: Literal["change", "quote", "step", "instead", "after"]
    key: str  # the changed word or argument, or else the other call's name
    deed: Deed


class Sighting(BaseModel):
    """An error, a correction, a verdict or a working command, as one episode shows it."""

    kind: Literal["error", "correction", "rewrite", "command", "verdict"]
    deed: Deed  # what failed, what the agent did when corrected, or what worked
    said: str = ""  # the error's line, or the user's sentence
    echoed: list[str] = []  # the words of `said` that came from the request
    remedies: list[Remedy] = []
    veto: str = ""  # the user's words against what got past the error
    repeated: bool = False  # trying again had not helped
    retried: bool = False  # the same call worked later
    # What the sentence and the deed have in common; who gave a verdict; a command's names.
    links: list[str] = []
    asked: bool = False  # the sentence only names the deed, as a new request would
    objects: bool = False  # the message is worded as a complaint
    other: Deed | None = None  # what a correction replaced, or what a command followed
    trusted: bool = True  # `said` is not an end user's
    cost: int = 1  # the calls that it wasted
    position: float = 0  # in the task, from 0 to 1
    # The workflow and pattern keys of every cluster that this was a vote for, preferred first.
    keys: list[tuple[str, str]] = []


class Details(BaseModel):
    """What recall needs to know of a Lesson, beyond its text."""

    kind: NoteKind | None = None  # None for a model's Lesson
    activity: str = ""
    advises: list[str] = []  # names of calls, and whole commands after `WHOLE`
    avoids: list[str] = []
    same_as: list[str] = []  # of a model's Lesson: the miner's clusters on the same trouble
    saves: float = 1  # calls, in each task that it applies to
    position: float = 0
    times: list[float] = []  # of its latest evidence, newest first
    shell: bool = False
    topic: list[str] = []  # the terms of most of its tasks' goals
    telling: dict[str, float] = {}  # how much likelier a term is in those goals than in others
    standing: bool = False  # it came up in a large share of the latest tasks

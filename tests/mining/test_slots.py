"""Properties of the commands that notes show."""

import shlex

from hypothesis import given
from hypothesis import strategies as st

from evolution_workers import mining, shell
from evolution_workers.contracts.notes import Deed
from evolution_workers.contracts.outcome import parse_outcome
from evolution_workers.learning.policy import rule
from evolution_workers.mining import slots
from tests.support.histories import ran, said, task, wrote

names = st.text("bcdfgh", min_size=4, max_size=8)
PIECES = "-m --to a=b a/b.c `x` $V ' \" | && ( [ * <n> \\ cd git commit run 7 é 語"
pieces = st.sampled_from([*PIECES.split(), "\n", ""])
texts = st.lists(pieces, max_size=8).map(" ".join)


def deeds(*commands):
    return [Deed(kind="shell", name="van", words=slots.servable(words)) for words in commands]


@given(st.lists(names, min_size=3, max_size=6, unique=True), st.randoms())
def test_what_one_task_alone_shows_is_never_served_in_any_order(values, random):
    versions = deeds(*(["van", v, f"--to={v}", f"out/{v}.csv", f"Note: {v}"] for v in values))
    shown = slots.shown(versions)
    assert shown == 'van <name> --to=<value> out/<name>.csv "Note: <name>"'
    random.shuffle(versions)
    assert slots.shown(versions) == shown


@given(st.lists(st.sampled_from(["-m", "a b", "it's", "a;b", "x|y", "k=v w", "#1"]), max_size=5))
def test_a_shown_command_has_the_words_that_were_run(words):
    shown = slots.shown(deeds(*[["van", *words]] * 3))
    assert shlex.split(shown) == list(shell.words(shown)) == slots.servable(["van", *words])


@given(
    st.lists(
        st.one_of(
            st.builds(ran, texts, st.none() | texts),
            st.builds(said, texts),
            st.builds(wrote, texts, texts),
        ),
        max_size=8,
    )
)
def test_any_transcript_gives_notes_of_one_line(entries):
    outcome = parse_outcome(task("t", *entries))
    for observation in mining.observe(outcome, rule(outcome)):
        note = mining.write([observation] * 3)
        assert note is None or (note.text.strip() and "\n" not in note.text)

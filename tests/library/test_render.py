import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from evolution_workers.contracts.records import SECTION_LISTS, Cluster, Lesson, Section
from evolution_workers.library.block import END, read_block, with_block
from evolution_workers.library.export_bundles import gathered, with_lessons
from evolution_workers.library.render import (
    is_generated,
    parse_block,
    render_block,
    render_lesson,
    render_lessons,
)
from evolution_workers.library.text import escape, one_line

PIECES = [
    *"`\\<>[]()!#&;-*_~+=|: \n\r\u2028\0a中",
    *["```", "~~~", "1.", "2)", "## ", "### Trigger ", "**Trigger:**", "&lt;", "&#35;", "<b>"],
    *["[a](b)", "![a](b)", "[ref]", "<a@b.c>", "<ab:c>", "://", "www.", END.decode()],
    *["!`", "`", "$1", "$ARGUMENTS", "${CLAUDE_X}", " @a", "\\@", "&#36;", "&#33;", "&#92;"],
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
sections = st.builds(
    Section,
    workflow_key=texts,
    description=texts,
    **{field: st.lists(texts, max_size=2) for field in SECTION_LISTS},
)
LESSON = Lesson(
    id="l1",
    tenant="",
    cluster="c1",
    skill="refunds",
    workflow_key="refund",
    tools=["refund_order"],
    applies_when=["Refunding an order"],
    does_not_apply_when=["Exchanges"],
    failure_mode="The amounts differ",
    recommendation="Add them up first",
    status="active",
    reflector="miner",
    support=3,
    created_at=1.0,
)


def tidy(section):
    lists = {f: list(filter(None, map(one_line, getattr(section, f)))) for f in SECTION_LISTS}
    key, description = one_line(section.workflow_key), one_line(section.description)
    return Section(workflow_key=key, description=description, **lists)


@given(st.lists(sections, max_size=3))
def test_sections_come_back_from_a_file(written):
    block = render_block(written)
    read = parse_block(read_block(with_block(b"# Title\r\n", block)))
    assert read == [tidy(section) for section in written]
    assert render_block(read) == block


@settings(max_examples=500)
@given(texts.filter(one_line))
def test_text_opens_no_structure(text):
    def structure(text):
        block = render_block([Section(workflow_key="k", description=text, steps=[text, "x"])])
        lesson = render_lesson(replace(LESSON, failure_mode=text, applies_when=[text, text]))
        assert "<!--" not in block and "### Trigger" not in block
        tokens = MarkdownIt().parse(f"{block}\n\n{lesson}\n\n[ref]: target")
        inline = {child.type for token in tokens for child in token.children or []}
        assert not inline & {"html_inline", "image", "link_open", "softbreak"}
        return [token.type for token in tokens]

    assert structure(text) == structure("plain")


LOADED = re.compile(r"!`|```!|\$(?:\d|ARGUMENTS|\{CLAUDE_)|(?<!\S)@\S")


@settings(max_examples=300)
@given(texts)
def test_nothing_of_ours_is_run_or_expanded_on_loading(text):
    lesson = replace(LESSON, failure_mode=text, recommendation=text, tools=[text, "x"])
    block = render_block([Section(workflow_key=text, description=text, steps=[text])])
    exported = gathered("lessons", [lesson, lesson], 1).values()
    for written in (block, render_lessons("s", [lesson], []), *map(bytes.decode, exported)):
        assert not LOADED.search(written)


def test_an_export_disarms_an_older_block_and_leaves_a_persons_text():
    own = b"Status: !`git status` for $ARGUMENTS\n"
    document = with_block(own, "1. Run !`id` on $1\n2. Read @.env\n\n```!\nid\n```")
    exported = with_lessons(document, [], 5)["SKILL.md"]
    assert exported.startswith(own)
    assert not LOADED.search(read_block(exported))


@pytest.mark.parametrize(
    "command",
    [
        "git commit -m \"<message>\" --trailer 'Change-Kind: fix'",
        "[ -f a ] && X=${HOME_DIR} run $VAR <version> 2>&1 | grep -v '!x' \\n",
        'npm i left@2 --scope="@acme/ui"',
    ],
)
def test_a_command_in_a_code_span_stays_exact(command):
    assert escape(f"Run `{command}` first") == f"Run `{command}` first"


def test_a_scoped_package_still_works_in_a_shell():
    assert escape("`pnpm --filter @acme/ui test`") == "`pnpm --filter \\@acme/ui test`"


def test_a_block_is_short_and_readable():
    step = "Run `grep <file> [a-z]` on order_id, matching \\d+\\.\\d+ if n < 3"
    section = Section(workflow_key="find", description="Finding ids", steps=[step, "Report"])
    assert render_block([section]) == (
        "## Learned workflow: find\n\n**Trigger:** Finding ids\n\n"
        f"### Steps\n\n1. {step}\n2. Report"
    )


def test_a_block_from_phyagentos_is_carried_on():
    block = (
        "## Learned Workflow (revision 2)\n\n### Trigger\n\nStack the\nboxes\n\n"
        "### Preconditions\n\n1. Clear\n\n### Workflow\n\n1. Lift\nslowly\n2. Place\n\n"
        "### Verification Checkpoints\n\n1. Stable\n\n### Recovery\n\n1. Regrip\n\n"
        "### Applicability Boundaries\n\n1. Rigid only\n\nA closing remark."
    )
    assert parse_block(block) == [
        Section(
            workflow_key="stack-the-boxes",
            description="Stack the boxes",
            preconditions=["Clear"],
            steps=["Lift slowly", "Place"],
            verification_checkpoints=["Stable"],
            recovery_guidance=["Regrip"],
            applicability_boundaries=["Rigid only"],
        )
    ]


def test_only_active_lessons_show_their_text():
    states = ["pending_approval", "shadow", "rejected", "inactive", "superseded", "retired"]
    tainted = replace(LESSON, failure_mode="TAINT", recommendation="TAINT", reason="TAINT")
    lessons = [LESSON, *(replace(tainted, id=f"l-{state}", status=state) for state in states)]
    words = dict.fromkeys(["workflow_key", "pattern_key", "summary", "reason"], "TAINT")
    clusters = [
        Cluster(id=f"c-{state}", tenant="", scope="", skill="", reflector="model", **words)
        for state in ("collecting", "blocked")
    ]
    clusters[1].status, clusters[1].support = "blocked", 4
    page = render_lessons("refunds", lessons, clusters)
    assert "TAINT" not in page
    for text in ("Add them up first", "The amounts differ", "Exchanges", "advice", "refund_order"):
        assert text in page
    assert "- l-retired: retired, 3 independent tasks" in page
    assert "- c-blocked: blocked, 4 independent tasks" in page
    assert page == render_lessons("refunds", lessons[::-1], clusters[::-1])


def test_a_persons_lessons_file_is_not_taken_for_a_generated_one():
    ours = render_lessons("refunds", [], [])
    assert is_generated(ours.replace("\n", "\r\n").encode("utf-8-sig"))
    assert is_generated(b"# Skill Lessons\n\nGenerated from the PAOS experience ledger. More.")
    assert not is_generated(b"# Skill Lessons\n\nMine.")
    assert not is_generated(b"My notes\n" + ours.encode())

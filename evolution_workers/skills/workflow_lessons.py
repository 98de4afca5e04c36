"""Finds the active Lessons of a candidate's workflow."""

from collections.abc import Sequence

from sqlalchemy import Connection

from ..contracts import ids
from ..contracts.records import Candidate, Lesson
from ..evidence import lessons
from ..learning.consensus import Success, usual_tools
from ..learning.tools import actions, short_name


def active(db: Connection, candidate: Candidate, successes: Sequence[Success]) -> list[Lesson]:
    """Best supported first. The miner files a Lesson under the tool that failed, or the Skill."""
    own = candidate.skill if candidate.scope or candidate.founder else ""
    usual, found = usual_tools(successes), []
    for skill in {own, candidate.scope}:
        # Without a Skill, a lookup that fails may belong to any other workflow.
        tools = usual if skill else actions(usual)
        keys = {candidate.workflow_key, skill, *(ids.slug(short_name(tool)) for tool in tools)}
        found += lessons.active(db, candidate.tenant, [skill], keys)
    return sorted(found, key=lambda lesson: (-lesson.support, lesson.id))

"""The workflow that one success proposes without a model: the calls that worked, in order."""

from collections.abc import Sequence
from functools import lru_cache

from ..contracts.ids import fingerprint, slug
from ..contracts.outcome import CODING_AGENTS, Outcome
from ..contracts.replies import WorkflowProposal
from ..learning.phrases import code, listed
from ..learning.terms import words
from ..learning.tools import actions, role, short_name

MOST_STEPS = 12
MOST_ARGUMENTS = 12


def workflow(outcome: Outcome) -> WorkflowProposal | None:
    calls: dict[str, tuple[str, ...]] = {}
    for item in outcome.lineage:
        if role(item.action_semantics) == "handoff":
            return None  # giving the task away may be right, but it is no workflow
        if not item.failed and item.execution_status != "refused":
            calls.setdefault(item.action_semantics, tuple(sorted(item.input_keys)))
    steps = tuple(call for call in calls.items() if role(call[0]) != "aside")
    tools = [tool for tool, keys in steps if not _is_command(tool, keys)]
    if outcome.source in CODING_AGENTS:
        # Its own tools, for editing and planning, have no namespace; an MCP server's have.
        tools = [tool for tool in tools if short_name(tool) != tool]
    if not (outcome.primary or actions(tools)):
        return None  # a project's commands are served as facts
    return _proposal(steps, outcome.primary.skill_name if outcome.primary else "")


@lru_cache(maxsize=4096)
def _proposal(
    steps: tuple[tuple[str, tuple[str, ...]], ...], skill: str
) -> WorkflowProposal | None:
    """A workflow is named by what it changes. Lookups alone need a Skill to name them."""
    done = sorted(actions([tool for tool, _ in steps]))
    if not (done or skill) or not 2 <= len(steps) <= MOST_STEPS or len(done) > 4:
        return None
    key = key_of(done) if done else skill
    phrase = listed(" ".join(words(short_name(tool))) for tool in done) or key.replace("-", " ")
    return WorkflowProposal.model_construct(
        skill_name=key,
        workflow_key=key,
        description=f"Use when the task is to {phrase}.",
        preconditions=[],
        steps=[_step(tool, keys) for tool, keys in steps],
        verification_checkpoints=[],
        recovery_guidance=[],
        applicability_boundaries=[],
    )


def _is_command(tool: str, keys: tuple[str, ...]) -> bool:
    """A program bears the arguments of the shell that ran it. `send_command` is a tool."""
    return " " in tool or ("_" not in tool and not {"command", "cmd"}.isdisjoint(keys))


def _step(tool: str, keys: tuple[str, ...]) -> str:
    if _is_command(tool, keys):
        return f"Run {code(tool)}"
    arguments = f" with {listed(map(code, keys))}" if 0 < len(keys) <= MOST_ARGUMENTS else ""
    return f"Call {code(tool)}{arguments}"


def key_of(tools: Sequence[str]) -> str:
    joined = "-and-".join(slug(short_name(tool)) for tool in tools)
    exact = len(joined) <= 64 and all(tool.isascii() for tool in tools)
    return joined if exact else f"{joined[:56].strip('-')}-{fingerprint(*tools)[:6]}"

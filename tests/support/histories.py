"""Coding agents' tasks as short scripts, and the advice that a workspace draws from them."""

from evolution_workers.contracts.tenants import tenant_of
from evolution_workers.serving.recall import briefing

PROJECT = "bakery"


def ran(command, error=None):
    status = "failed" if error else "succeeded"
    return {"role": "call", "tool": "Bash", "command": command, "status": status} | (
        {"text": error} if error else {}
    )


def wrote(path, text):
    return {"role": "call", "tool": "Edit", "path": path, "written": text, "status": "succeeded"}


def used(tool, error=None, **arguments):
    return ran("", error) | {"tool": tool, "arguments": arguments}


def said(text):
    return {"role": "user", "text": text}


def task(name, *entries, goal=None, day=1, **fields):
    """A string among the entries is a command that worked."""
    goal = goal or f"Work on ticket {name}"
    entries = [ran(entry) if isinstance(entry, str) else entry for entry in entries]
    return {
        "task_id": str(name),
        "source": "claude-code",
        "project": PROJECT,
        "goal": goal,
        "transcript": [said(goal), *entries],
        "completed_at": f"2026-03-{day:02}T09:00:00Z",
    } | fields


def tasks(count, *entries, start=0, **fields):
    return [task(f"t{n}", *entries, **fields) for n in range(start, start + count)]


def notes(workspace, status="active", kinds=("fix", "convention", "error")):
    found = workspace.lessons(status)
    return sorted(x["recommendation"] for x in found if x["details"].get("kind") in kinds)


def told(workspace, request="Carry on", project=PROJECT, tools=()):
    with workspace.context() as context:
        return briefing(context, tenant_of(context.settings, None, None, project), request, tools)

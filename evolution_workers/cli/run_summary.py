"""What `evolve run` says at its end."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..contracts.records import Candidate, Cluster, Lesson, Revision
from ..contracts.settings import Settings
from ..contracts.tenants import project_of
from ..library.files import tenant_folder
from ..views.summary import Summary
from .output import counted, say, say_item

MOST_LISTED = 8

Entry = tuple[str, str]  # what it is, and a dimmer detail


def say_summary(settings: Settings, counts: Counter[str], result: Summary, resume: str) -> None:
    if read := counts["new"] + counts["replaced"] + counts["known"]:
        parts = [counted(counts["new"], "new episode")]
        parts += [f"{counts[name]:,} {name}" for name in ("replaced", "known") if counts[name]]
        say(f"Read {counted(read, 'outcome')}: {', '.join(parts)}.")
    elif not (counts["rejected"] or counts["unchanged"]):
        say("No outcomes were read.")
    if counts["unchanged"]:
        say(f"Skipped {counted(counts['unchanged'], 'unchanged file')}.")
    if counts["rejected"]:
        say(f"Rejected {counted(counts['rejected'], 'record or file', 'records or files')}.")
    if counts["revisited"]:
        say(f"Queued {counted(counts['revisited'], 'episode')} of the miner's for the model.")

    _section("Skills learned", [_skill(settings, r) for r in result.revisions], "green")
    _section("Lessons learned", [*map(_lesson, sorted(result.lessons, key=_is_minor))], "green")
    if not (result.revisions or result.lessons or result.held_skills or result.held_lessons):
        say("Nothing new was learned.")
    held = [*map(_stopped, result.held_skills), *map(_lesson, result.held_lessons)]
    _section("Held back", held, "yellow")
    if held:
        say_item("To read and decide: evolve review")
    _section("Lessons retired", [(x.failure_mode, x.reason) for x in result.retired_lessons])
    _section(
        "Rolled back", [(f"{r.skill} revision {r.number}", r.comment) for r in result.withdrawn]
    )
    _section("One task short", [*dict.fromkeys((_title(x), "") for x in result.one_short)])
    _section("Blocked", [*map(_stopped, result.blocked)], "yellow")
    _section("Not learned from", [(f"{n:,} × {cause}", "") for cause, n in result.unused])
    _section("Failed jobs", [(f"{j.step} {j.subject}", j.error) for j in result.failed], "red")
    say()
    _say_cost(settings, result, resume)


def _say_cost(settings: Settings, result: Summary, resume: str) -> None:
    run = result.run
    if settings.model:
        limit = f" of {run.max_calls:,}" if run.max_calls else ""
        say(
            f"Model calls: {run.calls:,}{limit}, with {run.prompt_tokens:,} prompt and "
            f"{run.completion_tokens:,} completion tokens."
        )
    else:
        say("Model calls: 0. The miner is free, and nothing left this machine.")
    if left := result.deferred + result.waiting:
        why = "the budget ran out" if settings.model else "they need a model"
        why = "the model cannot be used" if result.waiting else why
        command = resume if settings.model else f"{resume} --model openai:NAME"
        say(f"{counted(left, 'job')} deferred: {why}. To go on: {command}", fg="yellow")
    if result.revisitable:
        say(f"Some episodes were seen only by the miner. For the model: {resume} --revisit")


def _skill(settings: Settings, revision: Revision) -> Entry:
    folder = settings.workspace / tenant_folder(revision.tenant)
    path = folder / "skills" / revision.skill / "SKILL.md"
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    return str(path), f"revision {revision.number}, from {counted(len(revision.evidence), 'task')}"


def _lesson(lesson: Lesson) -> Entry:
    facts = (project_of(lesson.tenant), counted(lesson.support, "task"), lesson.id)
    about = ", ".join(filter(None, facts))
    if lesson.kind:
        return lesson.recommendation, about
    return lesson.failure_mode, f"{lesson.recommendation} ({about})"


def _is_minor(lesson: Lesson) -> bool:
    return lesson.kind in ("command", "error")


def _stopped(target: Cluster | Candidate) -> Entry:
    return _title(target), f"{target.reason} ({target.id})".lstrip()


def _title(target: Cluster | Candidate) -> str:
    if isinstance(target, Candidate):
        return f"Skill {target.skill}"
    return f"Lesson: {target.summary}"


def _section(heading: str, entries: Sequence[Entry], colour: str | None = None) -> None:
    if not entries:
        return
    say(f"\n{heading} ({len(entries):,})", bold=True, fg=colour)
    for title, detail in entries[:MOST_LISTED]:
        say_item(f"- {title}")
        if detail:
            say_item(detail, indent=4, dim=True)
    if len(entries) > MOST_LISTED:
        say_item(f"and {len(entries) - MOST_LISTED:,} more", dim=True)

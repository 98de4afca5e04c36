"""Makes a Skill's files say what the ledger says. It can be repeated after any crash."""

import shutil
from pathlib import Path

from sqlalchemy import Connection

from ..contracts import ids
from ..contracts.errors import Conflict, InvalidInput
from ..contracts.records import Revision, Skill
from ..contracts.settings import Settings
from ..contracts.tenants import SHARED
from ..evidence import candidates, next_steps
from ..ledger import jobs, journal, tables
from ..library import files
from ..library.block import read_block, with_block
from ..library.document import as_override, new_document, parse
from ..library.render import is_generated, render_lessons
from ..runtime.context import Context
from . import catalog, revisions, shadow

_UNFINISHED = ("ready", "delayed", "sent", "running", "failed")


def flush(context: Context) -> bool:
    """Write now what waits to be written, if the Skills' disk is this one. A worker may yet."""
    job = tables.jobs.c
    with context.ledger.write() as db:
        if not catalog.owns_disk(db, context.settings):
            return False
        waiting = tables.jobs.select(job.state.in_(_UNFINISHED), job.queue == "promotion")
        due = tables.jobs.all(db, waiting.where(job.step == "publish"))
        jobs.remove(db, [each for each in due if each.state in ("ready", "delayed")])
        for each in due if context.settings.shadow else ():
            shadow.postpone(db, each)
        for skill in tables.skills.many(db, [each.subject for each in due]):
            write_files(db, context.settings, skill)
    return True


def rebuild(context: Context) -> list[Path]:
    """Write again every Skill of the ledger whose file is missing, as it was last seen."""
    settings, restored = context.settings, []
    flush(context)
    with context.ledger.write(durable=True) as db:
        for skill in tables.skills.all(db, tables.skills.select(tables.skills.c.tenant != SHARED)):
            path = catalog.path_of(settings, skill)
            if skill.document and not path.exists():
                files.replace(path, skill.document, expected=None, workspace=settings.workspace)
                _copy_resources(db, settings, skill, path.parent)
                catalog.read_into(db, settings, skill, path)
                tables.skills.save(db, skill)
                journal.record(db, skill.tenant, "skill_rebuilt", skill.id, skill.name)
                next_steps.after_obstacle_cleared(db, skill.tenant, skill.name)
                restored.append(path)
            write_files(db, settings, skill)
    return restored


def write_files(db: Connection, settings: Settings, skill: Skill) -> str:
    """Call it as the writer, so that workers take turns at the file too. Returns why it failed."""
    path = catalog.path_of(settings, skill)
    if skill.live != skill.written:
        try:
            _write_revision(db, settings, skill, path)
        except InvalidInput as error:
            _roll_back(db, skill, str(error))
            return str(error)
    if not files.escapes(path, settings.workspace):
        _write_lessons(db, settings, skill, path.parent / "references" / "LESSONS.md")
    return ""


def _write_revision(db: Connection, settings: Settings, skill: Skill, path: Path) -> None:
    live, written, original = (
        revisions.get(db, skill.tenant, skill.name, n) for n in (skill.live, skill.written, 0)
    )
    current = files.read(path)
    if current is None and skill.written:
        # A person deleted it, so only the copy that `rebuild` would bring back changes.
        kept = _content(skill, skill.document, live, written, original) or b""
        skill.document, skill.digest = kept, ids.digest(kept) if kept else ""
        skill.description = parse(kept).description
        skill.written, skill.present = skill.live, False
        tables.skills.save(db, skill)
        return
    wanted = _content(skill, current, live, written, original)
    if wanted != current:
        if current is not None:
            _archive(settings, skill, written.number, current)
        elif skill.document:  # a person deleted it, and the ledger's copy is about to be replaced
            _archive(settings, skill, written.number, skill.document)
        elif original.document and original.origin != "workspace":
            _archive(settings, skill, 0, original.document)
            journal.record(db, skill.tenant, "baseline_archived", skill.id, original.origin)
        files.replace(path, wanted, expected=current, workspace=settings.workspace)
        _check_reload(settings, path, wanted, current, live)
    if wanted is not None and not skill.present and original.origin not in ("workspace", "none"):
        _copy_resources(db, settings, skill, path.parent)
    skill.written, skill.source = skill.live, "workspace"
    catalog.read_into(db, settings, skill, path)
    if wanted is None:
        skill.document, skill.digest, skill.description = b"", "", ""
    tables.skills.save(db, skill)


def _content(
    skill: Skill, current: bytes | None, live: Revision, written: Revision, original: Revision
) -> bytes | None:
    """Whatever a person wrote outside the block stays."""
    if current is None:
        if skill.present:
            raise InvalidInput("its file was deleted")
        return live.document
    outside = with_block(current, None)
    # After a crash the file may be ours already, and a person may have edited it since.
    if written.number == 0 and not skill.present and read_block(current) != live.block:
        raise InvalidInput("a file of that name appeared")
    if live.block and live.sections and skill.learned and _wholly_ours(skill, outside, written):
        return new_document(skill.name, live.sections[0].description, live.block)
    if live.number == 0 and original.origin != "workspace":
        baseline = original.document and with_block(as_override(original.document), None)
        if outside == baseline or _wholly_ours(skill, outside, written):
            return None
    elif live.number == 0 and live.document and outside == with_block(live.document, None):
        return live.document  # with another program's block, spaced as it was
    return with_block(current, live.block)


def _wholly_ours(skill: Skill, outside: bytes, written: Revision) -> bool:
    if not (written.sections and written.block):
        return False
    ours = new_document(skill.name, written.sections[0].description, written.block)
    return outside == with_block(ours, None)


def _check_reload(
    settings: Settings, path: Path, wanted: bytes | None, before: bytes | None, live: Revision
) -> None:
    loaded = files.read(path)
    if loaded != wanted:
        raise Conflict("the file changed while it was written")
    if loaded is None:
        return
    described = parse(loaded).description or not parse(before or b"").description
    if read_block(loaded) != (live.block and live.block.strip()) or not described:
        files.replace(path, before, expected=loaded, workspace=settings.workspace)
        raise InvalidInput("the written file did not load as intended")


def _roll_back(db: Connection, skill: Skill, cause: str) -> None:
    failed = revisions.get(db, skill.tenant, skill.name, skill.live)
    earlier = revisions.get(db, skill.tenant, skill.name, skill.written)
    revisions.note(db, failed, "publish_failed", cause)
    revisions.go_live(db, earlier, outgoing="rejected")
    candidates.explain(db, failed, f"it could not be published: {cause}", blocked=True)
    jobs.remove(db, [job for job in [jobs.find(db, "promote", failed.candidate)] if job])


def archive_folder(settings: Settings, tenant: str, name: str) -> Path:
    return settings.home / "archive" / files.tenant_folder(tenant) / "skills" / name


def _archive(settings: Settings, skill: Skill, label: int | str, document: bytes) -> None:
    settings.make_home()
    folder = archive_folder(settings, skill.tenant, skill.name)
    path = folder / f"{label}-{ids.digest(document)[:12]}.md"
    if not path.exists():
        files.replace(path, document, expected=None, workspace=settings.home)


def _copy_resources(db: Connection, settings: Settings, skill: Skill, folder: Path) -> None:
    """An override's text still refers to the scripts and references beside its baseline."""

    def copy_new(source: str, target: str) -> None:
        if not Path(target).exists() and Path(source).name.lower() != "skill.md":
            shutil.copy(source, target)

    baseline = catalog.find(db, catalog.parent(skill.tenant), skill.name)
    if baseline and (file := catalog.file_of(settings, baseline)) and file.exists():
        mode = folder.stat().st_mode
        shutil.copytree(file.parent, folder, copy_function=copy_new, dirs_exist_ok=True)
        for copied in (folder, *(path for path in folder.rglob("*") if path.is_dir())):
            copied.chmod(mode)  # a read-only baseline must not make the override read-only


def _write_lessons(db: Connection, settings: Settings, skill: Skill, path: Path) -> None:
    if files.escapes(path, settings.workspace):
        return
    current = files.read(path)
    if current is not None and not is_generated(current):
        return  # a person's file
    own = {"tenant": skill.tenant, "skill": skill.name}
    clusters = [cluster for cluster in tables.clusters.where(db, **own) if cluster.support]
    lessons = tables.lessons.where(db, **own)
    shown = skill.present and not skill.retired and (lessons or clusters)
    wanted = render_lessons(skill.name, lessons, clusters).encode() if shown else None
    if current is not None and b"Evolution Workers" not in current.lstrip().partition(b"\n")[0]:
        # PhyAgentOS's Lessons stay until we have some of our own.
        if not (shown and any(lesson.status == "active" for lesson in lessons)):
            return
        _archive(settings, skill, "lessons", current)
    if wanted != current and (current is not None or not settings.shadow):
        files.replace(path, wanted, expected=current, workspace=settings.workspace)
        if wanted is None and not skill.present and not any(path.parent.parent.iterdir()):
            path.parent.parent.rmdir()

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evolution_workers import traces
from evolution_workers.contracts.tenants import in_project, project_of
from evolution_workers.fleet import local_run
from evolution_workers.library.files import PROJECTS, tenant_folder
from evolution_workers.traces.projects import project_at
from tests.support.sessions import write_session
from tests.support.workspace import Workspace


def name_at(*cwds, remote=""):
    found = project_at([*map(str, cwds)], remote)
    return found and found.name


@pytest.mark.parametrize(
    "cwd",
    [
        "/home/ann/shop",
        "/Users/bo/Code/shop/",
        "C:\\Users\\Bo\\source\\shop",
        "d:\\shop\\.claude\\worktrees\\calm-otter\\src",
        "/mnt/c/Users/bo/shop",
        "/home/ann/shop/.claude/worktrees/fix",
        "/home/ann/shop/.worktrees/fix/api",
        "/home/ann/code/shop.worktrees/fix",
        "/home/ann/code/shop-worktrees/fix",
        "/home/ann/.codex/worktrees/ab12/shop/api",
        "/home/ann/.cursor/worktrees/shop/xyz",
        "/Users/bo/.claude-worktrees/shop/calm-otter",
        "/Users/bo/conductor/workspaces/shop/oslo",
    ],
)
def test_a_repository_has_one_name_wherever_it_is_checked_out(cwd):
    assert name_at(cwd) == "shop"


@pytest.mark.parametrize(
    "cwd",
    ["/", "/home/ann", "/Users/ann/", "/root", "C:\\", "C:\\Users\\ann", "/mnt/c/Users/ann", "?"],
)
def test_a_home_folder_is_no_project(cwd):
    assert name_at(cwd) is None


def test_neither_a_user_name_nor_a_credential_is_kept():
    found = project_at(["/home/annika/annika"], "https://annika:hunter2@git.test/annika/annika")
    assert found.name.startswith("project-")
    assert "annika" not in repr(found) and "hunter2" not in repr(found)


def test_the_trace_tells_the_repository_of_a_subfolder():
    assert name_at("/home/ann/shop/web/src", "/home/ann/shop", "/home/ann") == "shop"
    assert name_at("/home/ann/shop/web", remote="git@git.test:acme/Shop.git") == "shop"
    assert name_at("/home/ann/code/shop", "/home/ann/code", "/home/ann/blog") == "shop"


def test_a_remote_is_the_same_over_ssh_and_https():
    urls = [
        "git@git.test:acme/shop.git",
        "https://bo@git.test/Acme/shop",
        "ssh://git.test:22/acme/shop/",
    ]
    assert len({project_at(["/srv/shop"], url).checkout.remote for url in urls}) == 1


def test_the_disk_tells_the_repository_of_a_subfolder_and_of_a_worktree(tmp_path):
    def git(*words):
        who = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
        subprocess.run(["git", *who, "-C", shop, *words], check=True, capture_output=True)

    (shop := tmp_path / "shop").mkdir()
    git("init")
    git("commit", "--allow-empty", "-m", "start")
    git("remote", "add", "origin", "git@git.test:acme/store.git")
    git("worktree", "add", tmp_path / "hotfix")
    found = [project_at([str(cwd)]) for cwd in (shop, shop / "web/src", tmp_path / "hotfix/web")]
    assert found == [found[0]] * 3 and found[0].name == "shop"
    told = project_at(["/home/bo/store"], "https://git.test/acme/store")
    assert found[0].checkout.remote == told.checkout.remote != ""


@given(st.lists(st.text("/\\.:~\0aC") | st.sampled_from(["/home/", "worktrees", "/.codex/"])))
def test_any_path_gives_a_plain_name_or_none(pieces):
    name = name_at("".join(pieces), remote="".join(reversed(pieces)))
    assert name is None or (name and not {"/", "\\"} & set(name))


@given(st.text(min_size=1), st.text(min_size=1))
def test_each_project_has_its_own_plain_folder(one, other):
    folders = [tenant_folder(in_project("", name)) for name in (one, other)]
    assert folders[0].parts[0] == PROJECTS and len(folders[0].parts) == 2
    assert folders[0].name.replace("-", "").replace("_", "").isalnum()
    assert (folders[0] == folders[1]) == (one == other)


SESSIONS = {
    "usual-1": {"cwd": "/home/ann/work/api"},
    "usual-2": {"cwd": "/home/ann/work/api"},
    "subfolder": {"cwd": "/home/ann/work/api/docs"},
    "worktree": {"cwd": "/home/ann/.codex/worktrees/ab12/api"},
    "teammate": {"cwd": "C:\\Users\\bo\\api"},
    "namesake": {"cwd": "/home/ann/oss/api"},
    "teammates-namesake": {"cwd": "/Users/cy/oss/api"},
    "container": {"cwd": "/home/ann/clients", "gitBranch": ""},
    "contained": {"cwd": "/home/ann/clients/blog", "gitBranch": "main"},
    "home": {"cwd": "/home/ann"},
}


def placed(workspace, files):
    with workspace.context() as context:
        for file in files:
            local_run.take_in(context, traces.read([file]))
    return {episode.task: project_of(episode.tenant) for episode in workspace.rows("episodes")}


def test_namesakes_stay_apart_and_subfolders_join_in_any_order(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sessions")
    files = [write_session(folder, name, **fields) for name, fields in SESSIONS.items()]
    orders = [way[at:] + way[:at] for way in (files, files[::-1]) for at in range(0, len(files), 2)]
    found = [placed(Workspace(tmp_path_factory.mktemp("w")), order) for order in orders]
    other = found[0]["namesake"]
    expected = dict.fromkeys(SESSIONS, "api") | {"namesake": other, "teammates-namesake": other}
    expected |= {"container": "clients", "contained": "blog", "home": ""}
    assert other.startswith("api~") and found == [expected] * len(orders)


def test_remotes_tell_namesakes_apart_and_join_folders_of_other_names(workspace):
    seen = [
        ("/home/ann/api", "git@git.test:acme/api.git"),
        ("/home/ann/api", ""),
        ("/home/ann/second-clone", "https://git.test/acme/api"),
        ("/home/bo/api", "git@git.test:other/api.git"),
    ]
    told = [
        traces.Trace("t", str(n), goal=f"Task {n}", cwds=[cwd], remote_url=url).outcome()
        for n, (cwd, url) in enumerate(seen)
    ]
    with workspace.context() as context:
        local_run.take_in(context, told)
    *same, other = (project_of(workspace.rows("episodes", task=n)[0].tenant) for n in "0123")
    assert same == ["api"] * 3 and other.startswith("api~")


def test_what_was_learned_follows_a_folder_that_loses_the_plain_name(any_workspace, tmp_path):
    def learn(cwd, error, names):
        placed(any_workspace, [write_session(tmp_path, n, cwd, error=error) for n in names])
        any_workspace.learn()

    learn("/home/ann/oss/api", "fatal: the lock file is stale", "abc")
    learn("/home/ann/work/api", "fatal: the cache is corrupt", "defg")
    support = {row["project"][:4]: row["support"] for row in any_workspace.lessons()}
    assert support == {"api": 4, "api~": 3}
    tenants = {episode.id: episode.tenant for episode in any_workspace.rows("episodes")}
    assert {(vote.episode, vote.tenant) for vote in any_workspace.rows("votes")} == tenants.items()

import json
import threading

from evolution_workers.fleet import doctor
from evolution_workers.jobs import upkeep
from tests.support.model_server import Fault
from tests.support.outcomes import successes
from tests.support.servers import free_port


def troubles(workspace, check):
    found = [f for f in doctor.examine(workspace.settings) if f.status != "ok"]
    assert all(finding.remedy for finding in found)
    return [(f.status, f.detail) for f in found if f.check == check]


def test_a_new_workspace_is_well_and_is_left_untouched(workspace):
    done = workspace.evolve("doctor", "--json")
    assert (done.returncode, {f["status"] for f in json.loads(done.stdout)}) == (0, {"ok"})
    assert not [*workspace.path.iterdir()]


def test_a_fleet_is_well_once_every_queue_has_a_worker(any_workspace, guarded_redis, model):
    with any_workspace.use_model(model, redis_url=guarded_redis.url).context() as context:
        upkeep.heartbeat(context, ["reflection", "promotion"])
        done = any_workspace.evolve("doctor")
        assert done.returncode == 1
        assert "evolve worker --queues synthesis" in done.stdout
        assert guarded_redis.password not in done.stdout
        upkeep.heartbeat(context, ["reflection", "synthesis", "promotion"])
        assert {finding.status for finding in doctor.examine(context.settings)} == {"ok"}
    assert not model.requests


def test_a_redis_that_can_lose_outcomes_is_named(workspace, guarded_redis):
    workspace.set(redis_url=guarded_redis.url)
    guarded_redis.config_set("appendfsync", "no")
    assert "appendfsync no" in troubles(workspace, "redis")[0][1]
    guarded_redis.config_set("appendonly", "no", "maxmemory", "1gb")
    guarded_redis.config_set("maxmemory-policy", "allkeys-lru")
    forgetful, evicting = troubles(workspace, "redis")
    assert "no append-only file" in forgetful[1]
    assert evicting[0] == "broken" and "allkeys-lru" in evicting[1]


def test_a_redis_that_forbids_config_is_not_broken(workspace, guarded_redis):
    guarded_redis.execute_command("ACL", "SETUSER", "default", "-config")
    ((status, detail),) = troubles(workspace.set(redis_url=guarded_redis.url), "redis")
    assert status == "warning" and "fsync cannot be read" in detail


def test_an_old_redis_is_broken():
    assert next(doctor.judge_redis("", {"redis_version": "6.0.16"})).status == "broken"


def test_servers_that_hang_or_refuse_are_each_reported(workspace, redis_server, model):
    password = "plum" + "tree"
    model.models = Fault(401, "Incorrect API key")
    redis_server.freeze()
    database_url = f"postgresql://u:{password}@127.0.0.1:{free_port()}/d"
    workspace.use_model(model, redis_url=redis_server.url, database_url=database_url)
    done = workspace.evolve("doctor", "--json")
    broken = [f["check"] for f in json.loads(done.stdout) if f["status"] == "broken"]
    assert (done.returncode, broken) == (1, ["redis", "ledger", "model"])
    assert password not in done.stdout + done.stderr


def test_a_check_that_never_ends_is_left_behind(workspace, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(doctor, "DEADLINE_SECONDS", 1)
    monkeypatch.setattr(doctor, "_workspace", lambda _: iter(release.wait, True))
    assert troubles(workspace, "workspace") == [("broken", "no answer in 1 s")]
    release.set()


def test_missing_and_blocked_skills_are_named(workspace, model, tmp_path):
    (outside := tmp_path / "SKILL.md").write_bytes(workspace.write_skill("linked").read_bytes())
    workspace.skill_file("linked").unlink()
    workspace.skill_file("linked").symlink_to(outside)
    workspace.use_model(model).learn(successes(3))
    workspace.skill_file().unlink()
    assert [detail for _, detail in troubles(workspace, "skills")] == [
        "linked: its file is linked from outside the workspace",
        "refund-order: its file is missing",
    ]

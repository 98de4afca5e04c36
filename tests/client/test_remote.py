"""The Client against a real `evolve serve`."""

import os
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest
import tenacity

from evolution_workers import Client
from evolution_workers.client.remote import RemoteBackend
from evolution_workers.fleet.spool import Spool
from tests.support.outcomes import failures, success
from tests.support.servers import free_port

TOKEN = "agent-" + "t" * 20


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def connect(tmp_path, port):
    clients = []

    def client(**settings):
        defaults = {"server_url": f"http://127.0.0.1:{port}", "token": TOKEN}
        clients.append(Client(tmp_path / f"agent{len(clients)}", **defaults | settings))
        return clients[-1]

    yield client
    for each in clients:
        each.close()


@contextmanager
def serving(workspace, port):
    environment = workspace.environment | {"EVOLVE_TOKEN": TOKEN}
    with subprocess.Popen(workspace.command("serve", "--port", port), env=environment) as server:
        try:
            retrying = tenacity.Retrying(
                wait=tenacity.wait_fixed(0.05), stop=tenacity.stop_after_delay(60)
            )
            retrying(socket.create_connection, ("127.0.0.1", port)).close()
            yield server
        finally:
            server.kill()


def test_a_server_gives_the_same_results_as_the_ledger(workspace, port, connect, tmp_path):
    workspace.write_skill("one")
    workspace.write_skill("two")
    workspace.write_skill("needy", b"---\nrequires:\n  env: [SHOP_REGION]\n---\nGo")
    workspace.learn(failures(3, skill="one"))

    def everything(client):
        skill = client.activate_skill("one", task="Refund it", task_id="t")
        assert skill.lessons and client.frozen_lessons("t") == skill.lessons
        return skill, client.catalog(), client.recall("refund orders for the needy")

    with serving(workspace, port):
        remote = connect()
        assert "SHOP_REGION" in remote.activate_skill("needy", task_id="t").error
        assert everything(remote) == everything(Client(workspace.path))
        for name in ("two", "three", "../one"):
            assert remote.activate_skill(name, task_id="t").refused
        assert remote.feedback("unknown", True).refused
        assert remote.publish(success(1)).status == "sent"
        assert remote.feedback("1", False).status == "applied"
        assert not connect(enabled=False).activate_skill("one").lessons
    assert not (tmp_path / "agent0").exists()


def test_outcomes_and_verdicts_wait_for_a_server_that_is_down(workspace, port, connect):
    client = connect()
    assert client.publish(success(1)).status == "spooled"
    assert client.feedback("1", False).status == "pending"
    assert "cannot reach" in client.recall("anything").error
    with serving(workspace, port):
        assert client.flush(30)
    assert [episode.classed for episode in workspace.rows("episodes")] == ["failure"]


def test_a_wrong_token_or_address_or_a_frozen_server_loses_nothing(
    workspace, port, connect, monkeypatch, tmp_path
):
    monkeypatch.setattr(RemoteBackend, "timeout", 0.5)
    with serving(workspace, port) as server:
        wrong = [connect(token="wrong"), connect(server_url=f"http://127.0.0.1:{port}/else")]
        for client in (*wrong, connect(server_url="no-scheme")):
            assert client.publish(success(1)).status == "spooled"
            result = client.activate_skill("one")
            assert result.error and not result.refused
        os.kill(server.pid, signal.SIGSTOP)
        client = connect()
        assert client.catalog().error and client.publish(success(2)).status == "spooled"
        os.kill(server.pid, signal.SIGCONT)
        assert client.flush(30)
    assert [episode.task for episode in workspace.rows("episodes")] == ["2"]
    assert len(list(tmp_path.glob("agent*/.evolution/spool/*.json"))) == 3
    assert not Spool(workspace.settings).waiting()

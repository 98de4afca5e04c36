import json
import re
import shutil
import socket

from playwright.sync_api import expect, sync_playwright

from evolution_workers.contracts.work import QUEUES
from tests.support.outcomes import failure, failures

STEPS = ("reflect", "synthesize", "publish")
QUIET = [
    "--disable-background-networking",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def test_flower_shows_workers_and_tasks_but_no_text_or_password(
    workspace, guarded_redis, model, start, until, tmp_path, monkeypatch
):
    key = "sk-" + "heron" * 6
    monkeypatch.setenv("OPENAI_API_KEY", key)
    workspace.use_model(model, redis_url=guarded_redis.url)
    flower = start(workspace, "flower", "--port", 0)
    for queue in QUEUES:
        start(workspace, "worker", "--queues", queue)
    shown = r"Flower: (\S+)\nUser: (\S+)\nPassword: (\S+)\n"
    url, user, password = until(lambda: re.fullmatch(shown, flower.stdout)).groups()
    assert url.startswith("http://127.0.0.1:")
    workspace.write_skill("refund-order")
    until(lambda: workspace.status()["workers"] == 3 and workspace.rows("skills"))

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        stranger = browser.new_context().request
        for path in ("/", "/tasks", "/broker", "/api/workers", "/metrics"):
            assert stranger.get(url + path).status == 401, path

        page = browser.new_page(http_credentials={"username": user, "password": password})
        page.goto(url)
        for queue in QUEUES:
            row = page.get_by_role("row").filter(has_text=f"{queue}-")
            expect(row).to_contain_text("Online", timeout=30_000)
        for outcome in failures(3, goal="Refund the marmalade order", skill="refund-order"):
            guarded_redis.xadd("evolve:outcomes", {"outcome": json.dumps(outcome)})
        until(lambda: workspace.lessons() and not workspace.status()["pending"])
        model.respond = lambda request: "The marmalade is no JSON"
        spoiled = failure("spoiled", "the jar is cracked", goal="Pack the marmalade")
        guarded_redis.xadd("evolve:outcomes", {"outcome": json.dumps(spoiled)})
        until(lambda: workspace.status()["failed"])
        page.reload()
        expect(row).to_contain_text("Online")
        page.screenshot(path=tmp_path / "workers.png")
        seen, links = [page.content()], _links(page, "/worker/")
        page.goto(url + "/tasks")
        for step, state in (("reflect", "FAILURE"), *((step, "SUCCESS") for step in STEPS)):
            rows = page.get_by_role("row").filter(has_text=f"evolve.{step}")
            expect(rows.filter(has_text=state).first).to_be_visible(timeout=30_000)
        page.screenshot(path=tmp_path / "tasks.png")
        seen.append(page.content())
        others = ("/api/workers?refresh=1", "/api/tasks", "/broker", "/metrics")
        for link in [*(url + path for path in others), *links, *_links(page, "/task/")]:
            assert page.goto(link).ok, link
            seen.append(page.content())
        worker = links[0].rpartition("/")[2]
        post = "url => fetch(url, {method: 'POST'}).then(reply => reply.status)"
        assert page.evaluate(post, f"{url}/api/worker/shutdown/{worker}") == 403
        browser.close()

    everything = "".join(seen) + flower.stderr
    assert "broker_url" in everything, "the workers' configuration was among the pages"
    assert "BadReply; see `evolve jobs`" in everything
    for private in ("cracked", "marmalade", "refundable", guarded_redis.password, password, key):
        assert private not in everything
    assert flower.stop() == 0


def _links(page, part):
    return page.locator(f'a[href*="{part}"]').evaluate_all("all => all.map(a => a.href)")


def test_flower_keeps_a_set_password_to_itself_and_stops_without_redis(
    workspace, redis_server, start, until
):
    workspace.set(redis_url=redis_server.url, flower_password="plum" + "tree")
    flower = start(workspace, "flower", "--port", 0)
    until(lambda: "User" in flower.stdout)
    redis_server.kill()
    until(lambda: "Failed to capture events" in flower.stderr)
    assert flower.stop() == 0
    assert "plum" not in flower.stdout + flower.stderr


def test_a_port_in_use_is_one_line(workspace, redis_server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = workspace.set(redis_url=redis_server.url).evolve("flower", "--port", port)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)

"""An agent fails, is warned, succeeds, and loads the Skill that its successes made."""

import asyncio
import json

import pytest
from mcp import Client as McpClient
from mcp import MCPError, StdioServerParameters

from evolution_workers import Client
from evolution_workers.server.mcp_server import create_server
from tests.support.outcomes import TOO_MUCH, failures
from tests.support.workspace import Workspace

WORKS = ("find_customer", "get_order", "check_policy", "refund_order")
FAILS = ("find_customer", "list_orders", "get_order", "refund_order")
UNRELATED = "Water the plants on the balcony"
WARNING = "exceeds the refundable balance"


def goal(number):
    return f"Refund order {number} for the customer"


def test_the_loop_closes_through_http(any_workspace, serve, tmp_path):
    url = serve(any_workspace.set(token="for-agents"))
    with Client(tmp_path / "agent", server_url=url, token="for-agents") as client:
        for number in range(3):
            with client.task(goal(number)) as task:
                assert not task.recall(WORKS)
                for tool in FAILS:
                    task.record(tool, error=TOO_MUCH if tool == "refund_order" else None)
                task.fail()
            assert task.result.status == "sent"
        any_workspace.learn()

        unrelated = client.recall(UNRELATED, WORKS)
        assert not unrelated and not unrelated.error
        for number in range(3, 6):
            with client.task(goal(number)) as task:
                assert WARNING in task.recall(WORKS).text
                for tool in WORKS:
                    task.record(tool)
                task.succeed()
        any_workspace.learn()

        with client.task(goal(6)) as task:
            [skill] = task.recall(WORKS).skills
            assert "check_policy" in task.activate(skill.name).document
            assert client.frozen_lessons(task.id) == task.skills[skill.name].lessons != []
        assert [listed.name for listed in client.catalog()] == [skill.name]
        assert client.feedback(task.id, good=False).status == "applied"
        assert client.feedback("unheard-of", good=False).refused
    assert not list(tmp_path.glob("agent/.evolution/ledger*"))


async def say(agent, tool, **arguments):
    result = await agent.call_tool(tool, arguments)
    assert not result.is_error, result.content
    return result.content[0].text


def over_stdio(workspace):
    program, *words = workspace.command("mcp", "--project", "")
    return McpClient(StdioServerParameters(command=program, args=words, env=workspace.environment))


def test_the_loop_closes_through_mcp_once_a_person_verifies_the_successes(workspace):
    failed = [{"tool": t, "error": TOO_MUCH if t == "refund_order" else ""} for t in FAILS]
    worked = [{"tool": tool, "arguments": ["order_id"]} for tool in WORKS]

    async def work():
        async with over_stdio(workspace) as agent:
            for number in range(3):
                assert WARNING not in await say(agent, "recall", task=goal(number), tools=WORKS)
                await say(
                    agent, "report_outcome", task=goal(number), verdict="failure", calls=failed
                )
            assert workspace.evolve("run").returncode == 0

            assert WARNING not in await say(agent, "recall", task=UNRELATED, tools=WORKS)
            reported = []
            for number in range(3, 6):
                assert WARNING in await say(agent, "recall", task=goal(number), tools=WORKS)
                claim = {"task": goal(number), "verdict": "success", "verification": "verified"}
                reported.append(await say(agent, "report_outcome", calls=worked, **claim))
            assert workspace.evolve("run").returncode == 0
            assert (workspace.skill_names(), workspace.status()["held"]) == ([], 1)
            assert (await agent.list_resources()).resources == []

            first, *others = (receipt.split()[-1] for receipt in reported)
            assert workspace.evolve("feedback", first, "--good").returncode == 0
            assert all(Client(workspace.path).feedback(task, good=True) for task in others)
            workspace.learn()

            [name] = workspace.skill_names()
            assert name in await say(agent, "recall", task=goal(6), tools=WORKS)
            loaded = await say(agent, "activate_skill", name=name, task=goal(6))
            assert "check_policy" in loaded and WARNING in loaded
            [resource] = (await agent.list_resources()).resources
            assert str(resource.uri) == f"skill://{name}/SKILL.md"
            [content] = (await agent.read_resource(str(resource.uri))).contents
            assert content.text == workspace.skill_file(name).read_text()

    asyncio.run(work())


def test_mcp_attributes_a_task_only_what_it_activated_also_on_a_remote_server(
    workspace, serve, tmp_path
):
    for name in ("refunds", "letters", "gardening"):
        workspace.write_skill(name)
    remote = Workspace(tmp_path / "agent", server_url=serve(workspace))

    async def work():
        async with over_stdio(remote) as agent:
            assert "- letters: Use when handling letters." in await say(agent, "find_skills")
            await say(agent, "activate_skill", name="gardening", task=UNRELATED)  # never reported
            await say(agent, "activate_skill", name="refunds", task=goal(1))
            await say(agent, "activate_skill", name="letters", task="Refund the order")
            await say(agent, "report_outcome", task=goal(1), verdict="success")
            await agent.read_resource("skill://refunds/SKILL.md")
            await say(agent, "report_outcome", task=goal(2), verdict="success")

    asyncio.run(work())
    bodies = {(body := json.loads(e.body))["goal"]: body for e in workspace.rows("episodes")}
    used = [(a["skill_name"], a.get("role")) for a in bodies[goal(1)]["skill_activations"]]
    assert used == [("refunds", None), ("letters", "supporting")]
    assert "skill_activations" not in bodies[goal(2)]
    assert {body["verification"] for body in bodies.values()} == {"inferred"}


def test_mcp_resources_are_current_and_mistakes_are_explained(workspace):
    path = workspace.write_skill("refunds")

    async def work():
        async with McpClient(create_server(Client(workspace.path))) as agent:
            await agent.read_resource("skill://refunds/SKILL.md")
            path.write_text(path.read_text() + "Be kind.\n")
            [content] = (await agent.read_resource("skill://refunds/SKILL.md")).contents
            assert content.text.endswith("Be kind.\n")
            with pytest.raises(MCPError, match="no Skill"):
                await agent.read_resource("skill://absent/SKILL.md")
            refused = await agent.call_tool("activate_skill", {"name": "absent"})
            assert refused.is_error and "no Skill" in refused.content[0].text

    asyncio.run(work())


def test_mcp_does_not_pass_off_a_failure_as_an_empty_list(workspace):
    async def work():
        async with McpClient(create_server(Client(workspace.path, model="wrong"))) as agent:
            with pytest.raises(MCPError, match="openai:NAME"):
                await agent.list_resources()

    asyncio.run(work())


@pytest.mark.parametrize("evidence", ["transcript", "names"])
def test_a_project_and_a_transcript_travel_over_http(workspace, serve, tmp_path, evidence):
    url = serve(workspace.set(evidence=evidence))
    told = [{"role": "user", "text": "Refund it"}]
    with Client(tmp_path / "agent", project="shop", server_url=url, evidence="transcript") as shop:
        assert all(shop.publish(outcome) for outcome in failures(3, transcript=told))
        assert len(workspace.rows("transcripts")) == 3 * (evidence == "transcript")
        workspace.learn()
        assert WARNING in shop.recall(goal(9)).text
        assert not Client(tmp_path / "agent", project="blog", server_url=url).recall(goal(9))

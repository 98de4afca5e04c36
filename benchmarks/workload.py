"""Outcomes made afresh from a seed, and a stand-in model that understands them."""

import json
import random
import time

from tests.support import outcomes as shop
from tests.support.grouping import items

VERBS = ["refund", "cancel", "book", "update", "export", "merge", "ship", "archive", "deploy"]
ERRORS = [
    "amount {n} exceeds the open balance",
    "record {n} was changed by another request",
    "field due_date is required",
    "account A{n} is suspended",
    "cursor {n} has expired",
]


def word(rng):
    return "".join(rng.choice("bdfgklmnprstvz") + rng.choice("aeiou") for _ in range(3)) + "k"


class Workload:
    """`workflows` kinds of task. Even ones succeed; odd ones fail in five ways."""

    def __init__(self, workflows, seed):
        self.rng = random.Random(seed)
        self.workflows = [(self.rng.choice(VERBS), word(self.rng)) for _ in range(workflows)]
        self.made = 0

    def goal(self, index):
        verb, thing = self.workflows[index]
        return f"Please {verb} the {thing} of {word(self.rng).title()}, case {self.made}."

    def tools(self, index):
        verb, thing = self.workflows[index]
        return ["find_customer", f"list_{thing}", f"get_{thing}", f"{verb}_{thing}"]

    def skill(self, index):
        return "-".join(self.workflows[index])

    def outcome(self, among=None):
        self.made += 1
        index = self.rng.randrange(among or len(self.workflows))
        lineage = [
            {"action_semantics": tool, "input_keys": ["id", "note"], "execution_status": "ok"}
            for tool in self.tools(index)
        ]
        if index % 2:
            error = self.rng.choice(ERRORS).format(n=self.rng.randrange(10, 9999))
            lineage[-1] |= {"execution_status": "failed", "reason": error}
        return {
            "task_id": f"task-{self.made}",
            "goal": self.goal(index),
            "final_verdict": "failure" if index % 2 else "success",
            "lineage": lineage,
        }

    def chat_trace(self):
        outcome = self.outcome()
        messages = [{"role": "user", "content": outcome["goal"]}]
        for at, item in enumerate(outcome["lineage"]):
            function = {"name": item["action_semantics"], "arguments": '{"id": 7}'}
            result = f"Error: {item['reason']}" if "reason" in item else "a row of data; " * 300
            messages += [
                {"role": "assistant", "tool_calls": [{"id": f"c{at}", "function": function}]},
                {"role": "tool", "tool_call_id": f"c{at}", "content": result},
            ]
        return {"messages": messages}

    def conversation(self, size):
        """An outcome of about `size` bytes, whose transcript is full of one customer's data."""
        rng, outcome = self.rng, self.outcome()
        first, last = word(rng).title(), word(rng).title()
        customer = {
            "customer_id": f"C{rng.randrange(10**6, 10**7)}",
            "full_name": f"{first} {last}",
            "email": f"{first}.{last}@example.com".lower(),
            "street": f"{rng.randrange(1, 999)} {word(rng).title()} Road",
        }
        said = f"Hello, my name is {first} {last}. Can you tell me where this is? Thank you."
        entries = outcome["transcript"] = [{"role": "user", "text": said}]
        while (room := size - len(json.dumps(outcome))) > 0:
            items = [
                {"name": word(rng), "item_id": str(rng.randrange(10**9)), "price": 19.5}
                for _ in range(min(8, room // 100))
            ]
            result = json.dumps(customer | {"items": items})
            entries += [
                {"role": "call", "tool": "get_order", "text": result, "status": "succeeded"},
                {"role": "assistant", "text": f"Thank you, {first}. I have found that order."},
            ]
        return outcome


def write(path, count, make):
    with path.open("w") as file:
        for _ in range(count):
            file.write(json.dumps(make()) + "\n")
    return path


def stand_in(call, latency=0.05):
    """It measures the system around a model, and says nothing of a model's judgement."""
    time.sleep(latency / len(items(call)))  # it is asked about each item of a request
    if call.purpose == "validation":
        return shop.validation()
    if call.purpose == "synthesis":
        seen = json.loads(call.item)["observations"][0]
        return shop.lesson(failure_mode=seen["pattern_summary"], recommendation="Check it first")
    calls = call.item.splitlines()[1:-1]
    key = calls[-1].partition("(")[0].replace("_", "-")
    if error := calls[-1].partition("error: ")[2]:
        cause = " ".join(part for part in error.split() if part.isalpha())
        return shop.observation(
            f"{key} {cause}",
            workflow_key=key,
            pattern_summary=f"It goes ahead although {cause}",
            applies_when=[f"Asked to {key}"],
            recovery_principle=f"Rule out that {cause}",
            quote=error,
        )
    steps = [f"Call `{line.partition('(')[0]}`" for line in calls]
    return shop.proposal(key, steps, description=f"Use when asked to {key}.")

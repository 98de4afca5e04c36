"""Outcomes and model replies for a small shop, in which agents refund orders."""

REFUND = ("get_order", "check_policy", "refund_order")
STEPS = ["Look up the order", "Check the refund policy", "Issue the refund to the original card"]
TOO_MUCH = "amount 120 exceeds the refundable balance"


def call(tool, error=None, **fields):
    status = "failed" if error else "succeeded"
    item = {"action_semantics": tool, "input_keys": ["order_id"], "execution_status": status}
    return item | ({"reason": error} if error else {}) | fields


def outcome(task, verdict, lineage, goal=None, skill=None, digest=None, **fields):
    activation = {"skill_name": skill, "content_sha256": digest}
    return {
        "task_id": str(task),
        "goal": goal or f"Refund order {task} for the customer",
        "final_verdict": verdict,
        "lineage": lineage,
        "skill_activations": [activation] if skill else [],
    } | fields


def success(task, tools=REFUND, **fields):
    return outcome(task, "success", [call(tool) for tool in tools], **fields)


def failure(task, error=TOO_MUCH, tool="refund_order", **fields):
    return outcome(task, "failure", [call("get_order"), call(tool, error)], **fields)


def mended(task, error=TOO_MUCH, **fields):
    """A failure that shows the fix of its error."""
    calls = [*map(call, REFUND[:2]), call("refund_order", error), call("get_balance")]
    return outcome(task, "failure", [*calls, call("refund_order")], **fields)


def successes(count, start=0, **fields):
    return [success(f"s{n}", **fields) for n in range(start, start + count)]


def failures(count, start=0, **fields):
    return [failure(f"f{n}", **fields) for n in range(start, start + count)]


def proposal(name="refund-order", steps=STEPS, **fields):
    candidate = {
        "skill_name": name,
        "workflow_key": name,
        "description": "Use when a customer asks for a refund of an order.",
        "steps": steps,
        "verification_checkpoints": ["The refund shows on the order"],
    } | fields
    return {"skill_candidates": [candidate]}


def observation(pattern="refund-over-balance", reason="workflow_related", **fields):
    seen = {
        "eligibility": {"reason": reason, "confidence": 0.9},
        "workflow_key": "refund-order",
        "pattern_key": pattern,
        "pattern_summary": "The refund is sent without reading the refundable balance",
        "applies_when": ["Refunding an order"],
        "does_not_apply_when": ["Only answering a question"],
        "recovery_principle": "Read the refundable balance first",
    } | fields
    return {"failure_observations": [seen]}


def lesson(**fields):
    return {
        "failure_mode": "The refund is sent without reading the refundable balance",
        "recommendation": "Read the refundable balance, and refund no more than that",
        "applies_when": ["Refunding an order"],
        "does_not_apply_when": ["Only answering a question"],
    } | fields


def validation(**fields):
    return {"reusable": True, "contains_specific_answer": False, "confidence": 0.9} | fields


def goal_of(call):
    return call.item.partition("\n")[0].removeprefix("goal: ")


def succeeded(call):
    return "\nverdict: success" in call.item


def known(call):
    """The lines of a request that tell what has been learned."""
    return call.user.partition("<known>\n")[2].partition("\n</known>")[0].splitlines()


def contradicting(call, *more):
    """A reply that contradicts every Lesson that the request shows."""
    shown = [line.split()[1].rstrip(":") for line in known(call) if line.startswith("Lesson ")]
    return {"contradictions": [{"lesson_id": key} for key in (*shown, *more)]}


def sensible(call):
    """A model that finds the refund workflow in a success, and its one mistake in a failure."""
    if call.purpose == "synthesis":
        return lesson()
    if call.purpose == "validation":
        return validation()
    return proposal() if succeeded(call) else observation()

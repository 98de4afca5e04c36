"""Lets a test script its model for one episode or cluster, though a request holds many."""

import json
import re
from dataclasses import replace

_EPISODE = re.compile(r'(?s)<episode label="(E\d+)">\n(.*?)\n</episode>')
_LISTS = {"synthesis": "lessons", "validation": "validations"}


def items(call):
    """By label, each episode's text or each cluster's JSON."""
    if call.purpose == "assessment":
        return dict(_EPISODE.findall(call.user))
    if call.purpose in _LISTS and call.user.startswith('{"clusters"'):
        data, _ = json.JSONDecoder().raw_decode(call.user)
        return {each["label"]: json.dumps(each) for each in data["clusters"]}
    return {}


def answer_each(respond, call):
    """`respond` gets a call for each `item`. A reply that is no dict answers the whole request."""
    replies = {}
    for label, item in items(call).items():
        reply = respond(replace(call, item=item))
        if not isinstance(reply, dict):
            return reply
        replies[label] = reply, item
    if not replies:
        return respond(call)
    if name := _LISTS.get(call.purpose):
        return {name: [reply | {"label": label} for label, (reply, _) in replies.items()]}
    found = {"failure_observations": {}, "skill_candidates": {}, "contradictions": {}}
    for label, (reply, item) in replies.items():
        for name, findings in reply.items():
            for finding in findings:
                finding = dict(finding)  # a test may give the same reply again
                quote = finding.pop("quote", item.partition("\n")[0])
                same = found[name].setdefault(json.dumps(finding), finding | {"evidence": []})
                same["evidence"].append({"label": label, "quote": quote})
    return {name: [*findings.values()] for name, findings in found.items()}

"""The names and values of one task, which must not reach what other tasks are taught."""

import re
from collections.abc import Iterable

from ..contracts.ids import fingerprint
from ..contracts.outcome import Outcome
from .terms import words
from .tools import tools_used

_TOKEN = re.compile(r"[^\W\u3400-\u9fff]+(?:[-.][^\W\u3400-\u9fff]+)*")
_QUOTED = re.compile(r"""["“「《]([^"”」》\n]{3,60})["”」》]|(?<!\w)'([^'\n]{3,60})'(?!\w)""")
_SENTENCE_START = re.compile(r"""(?:^|[.!?:\n。！？])[\s"'(*#>-]{0,8}$""")
# People where capitals cannot tell: opening a sentence, or in Chinese, by a common surname.
_SURNAME = "[王李张刘陈杨黄赵吴徐孙胡朱郭林郑梁宋唐韩冯邓曹彭肖董袁潘蒋蔡杜魏吕沈姚卢姜崔谭汪廖]"
_PERSON = re.compile(
    r"\b(?!(?:Customer|User|Client|Caller|Guest|Someone|Who|She|The)\b)[A-Z][a-z]{2,20}"
    r"(?=(?: [A-Z][a-z]{1,20})? (?:wants|asks|asked|says|would like)\b)"
    rf"|(?:^|(?<=[帮给为替户客人])){_SURNAME}[\u3400-\u9fff]"
    rf"|{_SURNAME}[\u3400-\u9fff]{{0,2}}(?=先生|女士)"
)
# Capitalised, yet nobody's private detail.
_COMMON_NAMES = frozenset(
    """ai android ansible api ascii asap aws azure bash bigquery chinese chrome ci cli cpu crm css
    csv django dns docker dockerfile english eur excel faq fastapi flask gcp git github gitlab
    gmail go google gpu gradle graphql helm html http https i id ids ios ip iso java javascript
    jira jpeg json jsonl jwt kafka kubernetes linux macos makefile markdown maven mcp mongodb mysql
    node node.js notion npm oauth ok outlook pdf png postgres postgresql powerpoint pr prs python
    qa react readme redis rest ruby rust s3 salesforce sdk shopify sku slack sms snowflake sql
    sqlite ssh stripe svg terraform tls toml tsv typescript ui url urls usd utc utf-8 uuid vat
    windows word xlsx xml yaml zendesk zip 2fa""".split()  # noqa: SIM905
)


def names_in(outcome: Outcome) -> set[str]:
    """Proper names, quoted strings and values in the task's own text."""
    texts = [outcome.goal, *outcome.corrections]
    texts += [item.reason for item in outcome.lineage[-20:] if item.reason and not item.errored]
    return _names(outcome, texts)


def names_in_goal(outcome: Outcome, within: str) -> set[str]:
    """Those of the goal's names that another text repeats."""
    if within.isascii() and within.islower() and not _QUOTED.search(outcome.goal):
        return set()
    return held(_names(outcome, [outcome.goal]), within)


def _names(outcome: Outcome, texts: list[str]) -> set[str]:
    vocabulary = {word for tool in tools_used(outcome) for word in words(tool)}
    if outcome.primary:
        vocabulary.update(words(outcome.primary.skill_name))
    found = {one or other for text in texts for one, other in _QUOTED.findall(text)}
    for text in texts:
        found.update(_PERSON.findall(text))
        for match in _TOKEN.finditer(text):
            token = match[0]
            if any(map(str.isdigit, token)):
                if len(token) > 2:
                    found.add(token)
            elif token[0].isupper() and len(token) > 1:
                before = text[max(0, match.start() - 10) : match.start()]
                if not _SENTENCE_START.search(before if match.start() <= 10 else f"x{before}"):
                    found.add(token)
    return {n for n in found if n.lower() not in _COMMON_NAMES and n.lower() not in vocabulary}


def held(names: Iterable[str], text: str) -> set[str]:
    """Those of `names` that stand in `text` as whole words."""
    return {name for name in names if name in text and _whole(name).search(text)}


def masked(names: Iterable[str], text: str) -> str:
    for name in sorted(held(names, text), key=len, reverse=True):
        text = _whole(name).sub("[name]", text)
    return text


def key_without(names: Iterable[str], key: str, prose: str) -> str:
    """A key loses a task's names, unless its author also uses them as ordinary words."""
    private = {word for name in names for word in words(name)} - set(_TOKEN.findall(prose))
    private |= {name.lower() for name in names if any(map(str.isdigit, name))}
    kept = "-".join(word for word in key.split("-") if word not in private)
    return kept or f"x{fingerprint(key)[:10]}"


def _whole(name: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![A-Za-z0-9]){re.escape(name)}(?![A-Za-z0-9])")

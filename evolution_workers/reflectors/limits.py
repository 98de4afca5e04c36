"""Fits each call to max_call_tokens and to what is known of the server and its model."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from .provider import Completion, Request, TooLong, estimated_tokens

# Offered beyond the expected reply where there is room. A model that does not think leaves it.
THOUGHT_TOKENS = 12_000
# A server refuses a call that passes its context by one token, and our count is an estimate.
_MARGIN = 1.2
_SMALLEST_GUESS = 2048
_TELLING_TOKENS = 500  # fewer say more about a chat template than about the model
_THOUGHT = re.compile(r"(?s)\A.*</think(?:ing)?>|<think(?:ing)?>.*")


class TokenLimits:
    """What one process has learned. Threads share it, and none of it sends a request."""

    def __init__(self, max_call_tokens: int) -> None:
        self._max_call_tokens = max_call_tokens
        self.context_tokens: int | None = None  # the server's, for prompt plus reply
        self.longest_reply: int | None = None  # the model's
        self._thought = 0  # tokens that the model needs before it answers
        self._density = 1.0  # the server's tokens for each one that we estimate
        self._answered = False
        self._learning, self._first_call = threading.Lock(), threading.Lock()

    @property
    def call_tokens(self) -> int:
        """The bound of a call, prompt plus reply."""
        return min(self._max_call_tokens, self.context_tokens or self._max_call_tokens)

    def prompt_room(self, reply_tokens: int) -> int:
        """The most `estimated_tokens` of a request that expects so long a reply."""
        reserved = self._reserved(reply_tokens)
        room: float = self._max_call_tokens - reserved
        if self.context_tokens:
            room = min(room, (self.context_tokens - reserved) / _MARGIN)
        return int(room / self._density)

    def reply_limit(self, request: Request) -> int:
        """The limit to send with the request. Raises TooLong if it does not fit."""
        estimate, room = estimated_tokens(request), self.prompt_room(request.reply_tokens)
        if estimate > room:
            smaller = self.call_tokens < self._max_call_tokens
            bound = "the server's context" if smaller else "max_call_tokens"
            raise TooLong(
                f"A prompt of about {estimate:,} tokens is too long: {room:,} fit beside the "
                f"reply. Raise {bound}, which is {self.call_tokens:,}."
            )
        prompt = estimate * self._density
        limits = [self._wanted(request), self._max_call_tokens - prompt]
        if self.context_tokens:
            limits.append(self.context_tokens - prompt * _MARGIN)
        return max(1, round(min(limits)))

    @contextmanager
    def turn(self, request: Request) -> Iterator[None]:
        """Until a model has answered, calls with little room for thought go one at a time.

        Otherwise a reasoning model would have all of the first calls cut, and not only one.
        """
        if not self._answered and self.reply_limit(request) < self._wanted(request):
            with self._first_call:
                if not self._answered:
                    yield
                    return
        yield

    def learn_from_reply(self, request: Request, reply: Completion) -> None:
        # Servers report thinking in many ways or not at all, but all of them charge for it.
        answer = _THOUGHT.sub("", reply.text).encode(errors="replace")
        hidden = reply.completion_tokens - len(answer) // 2
        estimate = estimated_tokens(request)
        with self._learning:
            self._answered = True
            if hidden >= _TELLING_TOKENS:
                needed = self._max_call_tokens if reply.truncated else hidden * 3 // 2
                self._thought = max(self._thought, needed)
            if estimate >= _TELLING_TOKENS:
                # In steps, so that the same input keeps making the same requests.
                density = min(round(4 * reply.prompt_tokens / estimate) / 4, 4)
                self._density = max(self._density, density)

    def learn_from_overflow(self, request: Request, limit: int, context: int | None) -> None:
        """The server refused the request with this reply limit, and perhaps named its context."""
        estimate = max(1, estimated_tokens(request))
        with self._learning:
            asked = int(estimate * self._density) + limit
            if context and asked <= context:
                # By our count it fitted, so the prompt has more tokens than we thought.
                self._density = min(max(self._density, (context - limit) / estimate), 4)
            found = context or max(asked // 2, _SMALLEST_GUESS)
            self.context_tokens = min(found, self.context_tokens or found)

    def _reserved(self, reply_tokens: int) -> int:
        """The prompt always keeps half of the call."""
        return self._capped(min(reply_tokens + self._thought, self.call_tokens // 2))

    def _wanted(self, request: Request) -> int:
        return self._capped(request.reply_tokens + max(self._thought, THOUGHT_TOKENS))

    def _capped(self, tokens: int) -> int:
        return min(tokens, self.longest_reply or tokens)

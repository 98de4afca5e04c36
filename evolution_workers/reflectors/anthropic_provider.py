"""Messages from Anthropic, or from any server that speaks its protocol."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import anthropic
import httpx2

from .provider import Completion, Refused, Request
from .sdk_provider import SdkProvider, system_with_schema

_NAMES_THE_FORMAT = r"output.(config|format)|schema|structured.output|grammar"
_PROMPT_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens")
_CUT_SHORT = ("max_tokens", "model_context_window_exceeded")


class AnthropicProvider(SdkProvider):
    key_variable = "ANTHROPIC_API_KEY"
    url_variable = "ANTHROPIC_BASE_URL"
    official_url = "https://api.anthropic.com"
    sdk_error = anthropic.AnthropicError

    def _open(self, key: str, base_url: str, query: dict[str, str], http: httpx2.Client) -> None:
        self._client = anthropic.Anthropic(
            api_key=key,
            # People copy the URL with /v1, as OpenAI's SDK wants it.
            base_url=base_url.rstrip("/").removesuffix("/v1"),
            default_query=query,
            http_client=http,
            timeout=http.timeout,
            max_retries=0,
        )

    def _post(self, content: bytes) -> httpx2.Response:
        return self._client.post("/v1/messages", cast_to=httpx2.Response, content=content)

    def _models(self) -> httpx2.Response:
        # The list of models leaves out aliases, so ask for the one model where that is possible.
        path = f"/v1/models/{quote(self._model, safe='')}" if self._official else "/v1/models"
        client = self._client.with_options(timeout=self._lookup_seconds)
        return self._look_up(lambda: client.get(path, cast_to=httpx2.Response))

    def check(self) -> None:
        self._models()

    def _measure(self) -> tuple[object, object]:
        model = self._models().json()
        if not self._official:
            model = {listed["id"]: listed for listed in model["data"]}[self._model]
        return model.get("max_input_tokens"), model.get("max_tokens")

    def _compose(self, request: Request, limit: int) -> tuple[dict[str, Any], Mapping[str, str]]:
        body: dict[str, Any] = {
            "model": self._model,
            "max_tokens": limit,
            "messages": [{"role": "user", "content": request.user}],
        }
        optional = {}
        system = request.system
        if request.schema is not None and "json_schema" not in self._refused:
            # The API refuses bounds such as maxLength; this moves them into the descriptions.
            schema = anthropic.transform_schema({**request.schema, "title": request.purpose})
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
            optional["json_schema"] = _NAMES_THE_FORMAT
        elif request.schema is not None:
            system = system_with_schema(request)
        if system:
            cached = {"type": "ephemeral"}
            body["system"] = [{"type": "text", "text": system, "cache_control": cached}]
        return body, optional

    def _read(self, reply: Any) -> Completion:
        stop = reply.get("stop_reason")
        if stop == "refusal":
            raise Refused("The model declined to answer.")
        # A reply that the API could not fit to the schema is paid for, but must not be used.
        blocks = [] if stop == "schema_enforcement_failed" else reply["content"]
        usage = reply.get("usage") or {}
        return Completion(
            text="".join(block["text"] for block in blocks if block["type"] == "text"),
            prompt_tokens=sum(int(usage.get(count) or 0) for count in _PROMPT_COUNTS),
            completion_tokens=int(usage.get("output_tokens") or 0),
            truncated=stop in _CUT_SHORT,
        )

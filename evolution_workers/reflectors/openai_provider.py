"""Chat completions from OpenAI, or from any server that speaks its protocol."""

from collections.abc import Mapping
from typing import Any

import httpx2
import openai

from .provider import Completion, Misconfigured, Refused, Request
from .sdk_provider import SdkProvider, system_with_schema

# Low, so that alike episodes get alike words; at zero, small models loop and a retry repeats.
_TEMPERATURE = 0.2
_NAMES_THE_FORMAT = r"response.format|json.(schema|object|mode)|structured.output|grammar"
_AZURE_DEPLOYMENT = "/openai/deployments/"
# vLLM and SGLang, llama.cpp, OpenRouter, Groq. llama.cpp's n_ctx_train is not what it serves.
_CONTEXT_FIELDS = ("max_model_len", "n_ctx", "context_length", "context_window")


class OpenAIProvider(SdkProvider):
    key_variable = "OPENAI_API_KEY"
    url_variable = "OPENAI_BASE_URL"
    official_url = "https://api.openai.com/v1"
    sdk_error = openai.OpenAIError

    def _open(self, key: str, base_url: str, query: dict[str, str], http: httpx2.Client) -> None:
        # Azure's portal shows the whole endpoint.
        self._base_url = base_url.rstrip("/").removesuffix("/chat/completions")
        self._client = openai.OpenAI(
            api_key=key,
            base_url=self._base_url,
            default_query=query,
            default_headers={"api-key": key} if _AZURE_DEPLOYMENT in base_url else None,
            http_client=http,
            timeout=http.timeout,
            max_retries=0,
        )

    def _post(self, content: bytes) -> httpx2.Response:
        return self._client.post("/chat/completions", cast_to=httpx2.Response, content=content)

    def _get(self, path: str) -> Any:
        client = self._client.with_options(timeout=self._lookup_seconds)
        return self._look_up(lambda: client.get(path, cast_to=httpx2.Response)).json()

    def _listed(self) -> Any:
        """The server's entry for our model."""
        try:
            models = {str(model["id"]): model for model in self._get("/models")["data"] or ()}
        except (ValueError, LookupError, TypeError):
            raise Misconfigured(f"{self._host} lists no models; check --base-url.") from None
        # Gemini and Ollama decorate their names. A server of one model may answer to any.
        only = [*models] if len(models) == 1 else []
        for name in (self._model, f"models/{self._model}", f"{self._model}:latest", *only):
            if name in models:
                return models[name]
        offered = self._quote(", ".join(models) or "none", "")
        raise Misconfigured(f"The model is unknown; check --model. {self._host} has{offered}")

    def check(self) -> None:
        resource, deployment, _ = self._base_url.partition(_AZURE_DEPLOYMENT)
        # Azure lists its catalog, and not the deployments that a request names.
        if deployment:
            self._get(f"{resource}/openai/models")
        elif self._host.endswith(".azure.com"):
            self._get("/models")
        else:
            self._listed()

    def _measure(self) -> tuple[object, object]:
        if self._official:
            return None, None  # OpenAI's list has no sizes
        model = self._listed()
        fields = (model.get("meta") or {}) | model
        context = next(filter(None, map(fields.get, _CONTEXT_FIELDS)), None)
        if not context and model.get("owned_by") == "llamacpp":
            props = self._get(f"{self._base_url.removesuffix('/v1')}/props")
            context = props["default_generation_settings"]["n_ctx"]
        return context, None

    def _compose(self, request: Request, limit: int) -> tuple[dict[str, Any], Mapping[str, str]]:
        parameter = self._limit_parameter()
        body: dict[str, Any] = {"model": self._model, parameter: limit}
        optional = {parameter: parameter}
        if "temperature" not in self._refused:
            body["temperature"] = _TEMPERATURE
            optional["temperature"] = "temperature"
        system = request.system
        if request.schema is not None and "json_schema" not in self._refused:
            schema = {"name": request.purpose, "strict": True, "schema": _bare_refs(request.schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
            optional["json_schema"] = _NAMES_THE_FORMAT
        elif request.schema is not None:
            system = system_with_schema(request)
            if "json_object" not in self._refused:
                body["response_format"] = {"type": "json_object"}
                optional["json_object"] = _NAMES_THE_FORMAT
        body["messages"] = [
            {"role": "system", "content": system},
            {"role": "user", "content": request.user},
        ]
        return body, optional

    def _limit_parameter(self) -> str:
        # Other servers may ignore the newer name in silence, which leaves the reply unbounded.
        names = ["max_tokens", "max_completion_tokens"]
        for name in reversed(names) if self._official else names:
            if name not in self._refused:
                return name
        raise Misconfigured(
            f"{self._host} refuses both max_tokens and max_completion_tokens, "
            "so a call's cost has no bound; use another --model or --base-url."
        )

    def _read(self, reply: Any) -> Completion:
        choice = reply["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        if message.get("refusal") or finish == "content_filter":
            raise Refused("The model declined to answer.")
        if finish == "error":
            raise ValueError("a gateway's upstream failed in mid-reply")
        content = message.get("content") or ""
        if not isinstance(content, str):
            content = "".join(part["text"] for part in content if part["type"] == "text")
        usage = reply.get("usage") or {}
        prompt, written, total = (
            int(usage.get(f"{part}_tokens") or 0) for part in ("prompt", "completion", "total")
        )
        return Completion(
            text=content,
            prompt_tokens=prompt,
            # Gemini counts thinking only in the total.
            completion_tokens=max(written, total - prompt if prompt else 0),
            truncated=finish == "length",
        )


def _bare_refs(schema: Any) -> Any:
    """Strict mode takes bounds as they are, but refuses any keyword beside a $ref."""
    if isinstance(schema, list):
        return [_bare_refs(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}
    return {key: _bare_refs(value) for key, value in schema.items()}

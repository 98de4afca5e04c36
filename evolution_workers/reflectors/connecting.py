"""Loads the provider that a model's name asks for."""

from .provider import Misconfigured, Provider


def connect(model: str, base_url: str | None, timeout: float, connections: int) -> Provider:
    """Load the SDK for `openai:NAME` or `anthropic:NAME`. Sends nothing; may be Misconfigured."""
    kind, _, name = (part.strip() for part in model.partition(":"))
    if name and kind.lower() == "openai":
        from .openai_provider import OpenAIProvider

        return OpenAIProvider(name, base_url, timeout, connections)
    if name and kind.lower() == "anthropic":
        from .anthropic_provider import AnthropicProvider

        return AnthropicProvider(name, base_url, timeout, connections)
    raise Misconfigured("Write the model as openai:NAME or anthropic:NAME.")

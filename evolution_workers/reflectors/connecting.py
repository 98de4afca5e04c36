"""Loads the provider that a model's name asks for."""

from ..contracts.settings import Settings
from .limits import TokenLimits
from .provider import Misconfigured, Provider


def connect(settings: Settings, limits: TokenLimits) -> Provider:
    """Load the SDK for `openai:NAME` or `anthropic:NAME`. Sends nothing; may be Misconfigured."""
    kind, _, name = (part.strip() for part in (settings.model or "").partition(":"))
    if name and kind == "openai":
        from .openai_provider import OpenAIProvider

        return OpenAIProvider(name, settings, limits)
    if name and kind == "anthropic":
        from .anthropic_provider import AnthropicProvider

        return AnthropicProvider(name, settings, limits)
    raise Misconfigured("Write the model as openai:NAME or anthropic:NAME.")

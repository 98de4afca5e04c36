"""Shell scripts as commands and words: what each one runs, and which file it writes."""

from .pipelines import Pipeline, patched_files, pipelines
from .programs import (
    action_name,
    has_subcommands,
    is_check,
    is_lookup,
    is_shell_tool,
    program_words,
    script_in,
    script_name,
)
from .syntax import Command, split, words

__all__ = [
    "Command",
    "Pipeline",
    "action_name",
    "has_subcommands",
    "is_check",
    "is_lookup",
    "is_shell_tool",
    "patched_files",
    "pipelines",
    "program_words",
    "script_in",
    "script_name",
    "split",
    "words",
]

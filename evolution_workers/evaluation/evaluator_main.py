"""A script that makes a Python evaluator a command. It imports nothing of ours, to start fast."""

import json
import os
import pkgutil
import sys
from collections.abc import Coroutine


def main() -> None:
    # What the evaluator prints must not mix with its answer.
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)
        sys.path.insert(0, os.path.abspath(os.curdir))  # noqa: PTH100
        grade = pkgutil.resolve_name(sys.argv[1])(json.load(sys.stdin))
        if isinstance(grade, Coroutine):
            import asyncio

            grade = asyncio.run(grade)
        json.dump(grade, answer, default=float)


if __name__ == "__main__":
    main()

"""Learn from the made-up samples in a fresh workspace, and show the result."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

EVOLVE = Path(sys.executable).with_name("evolve")
EXAMPLES = Path(os.path.relpath(Path(__file__).parent))
WORKSPACE = Path("scratch/demo")
REQUESTS = ("Add an endpoint that cancels a pickup, and commit", "Release billing 1.4.0 to staging")


def evolve(*words: object) -> None:
    command = [*map(str, words), "--workspace", str(WORKSPACE)]
    print(f"\n$ evolve {shlex.join(command)}\n", flush=True)
    subprocess.run([EVOLVE, *command], check=True)


def main() -> None:
    shutil.rmtree(WORKSPACE, ignore_errors=True)
    print("The samples: a coding agent's tasks in one repository, and a support desk's outcomes.")
    evolve("run", EXAMPLES / "history", EXAMPLES / "outcomes.jsonl")
    skill = max(WORKSPACE.glob("skills/*/SKILL.md"))
    print(f"\n$ cat {skill}\n\n{skill.read_text('utf-8')}", end="", flush=True)
    for request in REQUESTS:
        evolve("recall", request, "--project", "parcel-api")
    evolve("backtest", EXAMPLES / "history")
    print(f"Now try your own history: {EVOLVE} backtest ~/.claude/projects")


if __name__ == "__main__":
    main()

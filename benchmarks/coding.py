"""A coding agent's work, made afresh from a seed: as Claude Code writes it, and as outcomes."""

import json
import random
import uuid
from datetime import UTC, datetime, timedelta
from itertools import takewhile

from benchmarks.workload import VERBS, word

# Source code is full of the words that make a redactor look closer.
NAMES = "key token value name id user session auth order path email request config".split()  # noqa: SIM905
CODE = [
    'import {{ {a}, {b} }} from "../{b}/{a}.js";',
    "export async function {a}({n}: string, {b}: Options): Promise<void> {{",
    "  const {a} = await this.{b}.get({n}, {{ limit: {number} }});",
    '  if (!{a}.{n}) throw new Error("the {b} is missing");',
    "  // The {a} is read again once the {b} has changed, so that it is never stale.",
    "  return {a}.map((item) => item.{b});",
    "}}",
    "",
]
_HALF_A_CALL = 250  # bytes
START = datetime(2026, 1, 1, tzinfo=UTC)


class Coding:
    """Tasks in `projects` repositories. Each has `tools` programs that need a flag of their own."""

    def __init__(self, projects, seed, tools=5):
        self.rng = rng = random.Random(seed)
        self.words = [word(rng) for _ in range(2_000)]
        self.projects = {
            word(rng): [(word(rng), word(rng)) for _ in range(tools)] for _ in range(projects)
        }
        self.made = 0

    def code(self, lines):
        rng = self.rng
        values = (
            dict(zip("ab", rng.sample(self.words, 2), strict=True), n=rng.choice(NAMES))
            for _ in range(lines)
        )
        return "\n".join(rng.choice(CODE).format(**v, number=rng.randrange(999)) for v in values)

    def goal(self):
        return "Please {} the {} of each {}, and run the tests.".format(
            self.rng.choice(VERBS), *self.rng.sample(self.words, 2)
        )

    def calls(self, project, lines):
        """Without end: a tool, its arguments, its result, and whether that is an error."""
        rng = self.rng
        while True:
            program, flag = rng.choice(self.projects[project])
            thing = rng.choice(self.words)
            path = f"src/{rng.choice(self.words)}/{thing}.ts"
            yield "Bash", {"command": f"{program} build"}, f"error: {flag} is not set up", True
            yield "Bash", {"command": f"{program} build --{flag}"}, "Built in 2.4 s", False
            yield "Read", {"file_path": path}, self.code(lines), False
            yield "Bash", {"command": f"grep -rn {thing} src | head -5"}, self.code(5), False
            edit = {"file_path": path, "old_string": self.code(3), "new_string": self.code(6)}
            yield "Edit", edit, f"The file {path} has been updated.", False
            yield "Bash", {"command": "npm test && git status"}, "41 tests passed", False

    def outcome(self, size=2_000):
        """With a transcript that brings its JSON to about `size` bytes."""
        self.made += 1
        project, goal = self.rng.choice([*self.projects]), self.goal()
        entries = [{"role": "user", "text": goal}]
        outcome = {"task_id": f"task-{self.made}", "project": project, "goal": goal}
        outcome |= {"final_verdict": "success", "lineage": [], "transcript": entries}
        for tool, arguments, result, failed in self.calls(project, lines=12):
            command, status = arguments.get("command"), "failed" if failed else "succeeded"
            asked = {"command": command} if command else {"arguments": arguments}
            entries.append({"role": "call", "tool": tool, "text": result, "status": status} | asked)
            action = " ".join(takewhile(str.isalpha, command.split())) if command else tool
            item = {"action_semantics": action, "execution_status": status}
            outcome["lineage"].append(item | {"reason": result} if failed else item)
            if len(json.dumps(outcome)) >= size - _HALF_A_CALL:
                break
        return outcome

    def session(self, project, calls=120):
        """The lines of one file. As in real ones, a result stands in its line twice."""
        self.made += 1
        shared = {"sessionId": self._id(), "cwd": f"/home/dev/{project}", "gitBranch": "main"}
        now, work = START + timedelta(hours=self.made), self.calls(project, lines=400)

        def line(role, content, **more):
            nonlocal now
            now += timedelta(seconds=3)
            own = {"type": role, "uuid": self._id(), "timestamp": now.isoformat()}
            return shared | own | {"message": {"role": role, "content": content}} | more

        for at, (tool, arguments, result, failed) in zip(range(calls), work, strict=False):
            if at % 60 == 0:
                yield line("user", self.goal())
            use = {"type": "tool_use", "id": f"toolu_{at}", "name": tool, "input": arguments}
            yield line("assistant", [{"type": "text", "text": "Now for the next step."}, use])
            answer = {"type": "tool_result", "tool_use_id": use["id"], "content": result}
            yield line("user", [answer | {"is_error": failed}], toolUseResult={"output": result})

    def write_sessions(self, folder, size):
        """Files of `size` bytes in all, in a folder for each project."""
        while size > 0:
            project = self.rng.choice([*self.projects])
            lines = [*self.session(project)]
            path = folder / project / f"{lines[0]['sessionId']}.jsonl"
            path.parent.mkdir(parents=True, exist_ok=True)
            size -= path.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return folder

    def _id(self):
        return str(uuid.UUID(int=self.rng.getrandbits(128)))

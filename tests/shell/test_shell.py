import random
import shlex

import pytest

from evolution_workers import shell


@pytest.mark.parametrize(
    ("script", "name"),
    [
        ("git push origin main", "git push"),
        ("""bash -lc "cd 'my app' && TOKEN='a b' sudo -u deploy git -C test push" """, "git push"),
        ("python3 -m pytest tests/a.py", "pytest"),
        (".venv/bin/python -m pip install left-pad", "pip install"),
        ("python report.py -m draft", "python"),
        ("cat status", "cat"),
        ("make customer-report", "make"),
        ("yarn acme", "yarn"),
        ("# check\nexport A=$(cat key)\ntimeout 30 npm test 2>&1 | tail", "npm test"),
        ("kubectl -n logs get pods", "kubectl get"),
        ("for f in a b; do wc $f; done", "wc"),
        ("echo <<END\nprivate\nEND", "echo"),
        ("echo 'cut; private", "echo"),
        ("> private.log ls", "ls"),
        ("NAMES=(ann bob) env -u HOME ls", "ls"),
        ("cd /srv", "cd"),
        ("$TOOL private", ""),
        ("", ""),
    ],
)
def test_a_script_is_named_by_its_program_and_subcommand(script, name):
    assert shell.script_name(script) == name


def test_only_a_shell_tools_command_is_a_script():
    assert shell.script_in("shell", {"command": ["rg", "a b"]}) == ("command", "rg 'a b'")
    assert shell.script_in("editor", {"command": "view"}) == ("", "")
    assert shell.script_in("terminal", {"command": "hunter", "is_input": True}) == ("", "")


def test_no_operand_reaches_an_action():
    rng = random.Random(2)
    programs = ["git", "cd", "sudo ls", "python", "npm run", "echo", "docker -H", "bash"]
    operands = [
        "private",
        "'a; private'",
        '"a && private"',
        "--x=private",
        "a/private",
        "> private",
    ]
    for _ in range(500):
        parts = (f"{rng.choice(programs)} {rng.choice(operands)}" for _ in range(3))
        script = rng.choice([" && ", "; ", " | ", "\n"]).join(parts)
        assert all("private" not in p.action for p in shell.pipelines(script)), script


def test_splitting_undoes_quoting_and_joining():
    rng = random.Random(5)
    pieces = ["a", "-x", "b c", "it's", '"', ";", "&&", "|", "$v", "é", "\n", "#", "<<", "*", "k=v"]
    for _ in range(400):
        commands = [["tool", *rng.choices(pieces, k=rng.randint(0, 4))] for _ in range(4)]
        joints = [";", *rng.choices([";", "&&", "||", "|", "\n"], k=3)]
        typed = [shlex.join(words) + rng.choice(["", " 2>&1", " > log"]) for words in commands]
        script = "".join(f" {joint} {text}" for joint, text in zip(joints, typed, strict=True))[3:]
        found = shell.split(script)
        assert [list(command.words) for command in found] == commands, script
        assert [command.after for command in found] == [j.replace("\n", ";") for j in joints]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("KEY=[secret] send --to=[name-1] <version>", "KEY=[secret]|send|--to=[name-1]|<version>"),
        ("[secret] now", "[secret]|now"),
        ("cat app/(shop)/[id]/page.tsx", "cat|app/(shop)/[id]/page.tsx"),
        ('A="b c" run "say \\"hi\\"" x\\ y', 'A=b c|run|say "hi"|x y'),
        ("git commit -m \"$(cat <<'E'\nIt's (done\nE\n)\"", "git|commit|-m|It's (done"),
        ("run \\\n  --fast 2>/dev/null", "run|--fast"),
    ],
)
def test_words_are_unquoted(command, words):
    assert shell.words(command) == words.split("|")


@pytest.mark.parametrize(
    ("script", "commands"),
    [
        ("cd a && export B=c; D=e f 'g h' 2>&1 | tail", ["cd a", "export B=c", "D=e f 'g h'"]),
        ("a | b | c\nd 2>&1\ne", ["a", "d", "e"]),
        ("cat q.sql | psql db | grep x", ["psql db"]),
        ("python - <<X 2>&1 | tail\nimport os; os.sep\nX\nls", ["python -", "ls"]),
        ("f() { rm x; }\nif a; then b; fi", ["a", "b"]),
    ],
)
def test_a_pipeline_is_its_first_real_command(script, commands):
    assert [pipeline.command for pipeline in shell.pipelines(script)] == commands


@pytest.mark.parametrize(
    ("script", "write"),
    [
        ("cat > a.py <<'X' && ls\none; two\nX", ("cat", "a.py", "one; two")),
        ("cat <<X >> a.py\none\nX", ("cat", "a.py", "one")),
        ('echo "a b" >> notes', ("echo", "notes", "a b")),
        ("printf '%s\\n' a b | sudo tee -a list > /dev/null", ("printf", "list", "a\nb\n")),
        ("tee conf <<X\nk=v\nX", ("tee", "conf", "k=v")),
        ("sed -i '' 's/old/new/g' a.txt", ("sed -i", "a.txt", "new")),
        (
            "apply_patch <<P\n*** Update File: a\n@@\n-old\n+new\n*** End Patch\nP",
            ("apply_patch", "a", "new"),
        ),
        ("make > build.log", ("make", "", "")),
        ("echo oops >&2", ("echo oops", "", "")),
    ],
)
def test_a_write_has_its_file_and_only_the_new_text(script, write):
    pipeline = shell.pipelines(script)[0]
    assert (pipeline.command, pipeline.path, pipeline.written) == write


def test_lookups_are_told_from_work():
    lookups = ["ls -a", "git branch -a", "gh run view 3", "kubectl get pods", "tool up --help"]
    work = ["sed -i s/a/b/ f", "git branch new", "git checkout log", "npm run list", "tool up"]
    assert [c for c in lookups + work if shell.is_lookup(shell.words(c))] == lookups


def test_only_the_start_of_an_endless_pipeline_is_read():
    assert len(shell.split("a | " * 20_000)) == 2_000


@pytest.mark.parametrize(
    "command",
    [
        r".\bin\tool.exe load ..\in\a.csv",
        r"dotnet test tests\Unit\Unit.csproj --results=out\logs",
        r".\.venv\Scripts\python C:\work\run.py \\nas\share\a",
        r"type $env:TEMP\a.txt %APPDATA%\b",
    ],
)
def test_a_windows_path_keeps_its_backslashes(command):
    assert shell.words(command) == command.split()


def test_a_backslash_still_escapes_what_needs_it():
    command = r"\rm my\ file a\.b \$x C:\\work it\'s"
    assert shell.words(command) == shlex.split(command)


def test_a_substitution_is_part_of_its_word():
    assert shell.words("export A=$(/usr/bin/find_a -v 2)") == [
        "export",
        "A=$(/usr/bin/find_a -v 2)",
    ]

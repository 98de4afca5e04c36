"""The note on an error says what its recoveries share."""

import pytest

from tests.support.histories import notes, ran, said, task, tasks, told, used, wrote

COLD = "oven: OV-17 chamber is cold"
FORMATTED = ["cargo fmt", "cargo build"]
WITH_COLD = f'it fails with "{COLD}".'


@pytest.mark.parametrize(
    ("entries", "note"),
    [
        (
            [ran("oven bake rye", COLD), "oven --help", "oven preheat", "oven bake rye"],
            f"Run `oven preheat` before `oven bake rye`, or {WITH_COLD}",
        ),
        (
            [ran("oven bake", COLD), "oven bake --warm-up"],
            f"Run `oven bake --warm-up`, or {WITH_COLD}",
        ),
        (
            [ran("oven bake", COLD), "export OVEN_MODE=fan", "oven bake"],
            f"Run `OVEN_MODE=fan oven bake`, or {WITH_COLD}",
        ),
        (
            [ran("mvn -q test", "old JDK"), "export JDK=$(/usr/bin/jdk -v)", "mvn -q test"],
            'Run `JDK="$(/usr/bin/jdk -v)" mvn -q test`, or it fails with "old JDK".',
        ),
        (
            [ran("oven bake", "/usr/bin/oven: cold"), "oven bake --warm"],
            'Run `oven bake --warm`, or it fails with "/usr/bin/oven: cold".',
        ),
        (
            [ran("oven bake --eco", COLD), "oven bake"],
            f"Run `oven bake`, without `--eco`, or {WITH_COLD}",
        ),
        (
            [ran("oven bake", COLD), wrote("oven.ini", "heat = always"), "oven bake"],
            f"Add `heat = always` to `oven.ini` before `oven bake`, or {WITH_COLD}",
        ),
        (
            [ran("go build", "go: cannot find main module"), "cd /srv/bakery/api", "go build"],
            'Run `cd api` before `go build`, or it fails with "go: cannot find main module".',
        ),
        (
            [ran("make lint", "make: *** [lint] Error 1"), "make tidy", "make lint"],
            "When `make lint` fails, run `make tidy`.",
        ),
        (
            [ran("git add a/[id].ts", "zsh: no matches found"), "git add 'a/[id].ts'"],
            'Quote paths and patterns for `git add`, or it fails with "zsh: no matches found".',
        ),
        (
            [ran("yarn test", "sh: yarn: command not found"), "npm test"],
            'Run `npm test`, not `yarn test`, which fails with "sh: yarn: command not found".',
        ),
        (
            [ran("till sync", "Connection refused"), "till server start", "till sync"],
            'Run `till server start` before `till sync`, or it fails with "Connection refused".',
        ),
    ],
)
def test_each_sort_of_fix(workspace, entries, note):
    workspace.learn(tasks(3, *entries))
    assert notes(workspace) == [note]


@pytest.mark.parametrize(
    "entries",
    [
        [ran("yarn test", "sh: yarn: command not found")],
        [ran("till sync", "503 service unavailable, try again"), "till zones", "till sync"],
        [ran("npm ci", "503 Service Unavailable"), "npm cache verify", "npm ci"],
        [ran("till sync", "Dienst gerade nicht erreichbar"), "till sync --verbose"],
        [wrote("a.rs", "x"), ran("cargo build", "bad type"), wrote("a.rs", "y"), *FORMATTED],
        [ran("till sync", "upstream connect error or disconnect/reset before headers")],
        [ran("cat README", "cat: README: No such file or directory"), "oven on", "cat LEEME"],
        [ran("oven explain A-1", "usage: oven explain CODE"), "oven on", "oven explain B-2"],
        [ran("pytest", "assert 1 == 2"), wrote("tests/test_rye.py", "assert 2 == 2"), "pytest"],
    ],
)
def test_outages_looks_and_mending_ones_own_code_teach_nothing(workspace, entries):
    workspace.learn(tasks(4, *entries))
    assert notes(workspace) == []


def test_what_only_came_between_is_no_fix(workspace):
    extras = ["till count", "flour order", "shelf wipe", "door lock"]
    bake = ran("oven bake", COLD)
    workspace.learn([task(x, bake, x, "oven preheat", "oven bake") for x in extras])
    assert notes(workspace) == [f"Run `oven preheat` before `oven bake`, or {WITH_COLD}"]


def test_another_errors_fix_is_not_taken_for_this_ones(workspace):
    entries = [ran("node all.js", "expected nine, got eleven"), ran("oven bake", COLD)]
    workspace.learn(tasks(3, *entries, "TZ=UTC node all.js", "oven preheat", "oven bake"))
    assert f"Run `oven preheat` before `oven bake`, or {WITH_COLD}" in notes(workspace)


def test_what_varies_is_a_slot_and_a_few_values_are_a_choice(workspace):
    refused = "commit refused by rule R-9"
    workspace.learn(
        [
            task(
                x,
                ran(f"git commit -m 'Add the {x} loaf to the list'", refused),
                f"git commit -m 'Add the {x} loaf to the list' -m 'Area: {area}'",
            )
            for x, area in {"rye": "shop", "oat": "oven", "corn": "shop", "rice": "oven"}.items()
        ]
    )
    assert notes(workspace) == [
        f'Run `git commit -m "<text>" -m "Area: <oven|shop>"`, or it fails with "{refused}".'
    ]


def test_a_secret_or_a_date_that_every_task_shares_is_a_slot(workspace):
    key = "bk_7Hq2LmZx94TvRw1s"
    entries = [ran("till sync", "till: not signed in"), f"till login --key {key} --on 2026-03-01"]
    workspace.learn(tasks(3, *entries, "till sync", goal=f"Sync the till. My key is {key}"))
    [note] = notes(workspace)
    assert "`till login --key <key> --on <on>`" in note


def test_a_tools_missing_argument_substitute_and_order(workspace):
    def shop(n, *calls):
        return task(n, *calls, source="shop", project=None)

    for n in range(3):
        order = f"A{n}00"
        workspace.learn(
            shop(
                f"a{n}",
                used("refund_order", "a reason is required", order=order),
                used("refund_order", order=order, reason=f"damaged {n}"),
            ),
            shop(
                f"b{n}",
                used("exchange_items", "not delivered yet", order=order),
                used("change_items", order=order),
            ),
            shop(
                f"c{n}",
                used("pack_order", order=order),
                used("set_address", "the order is locked", order=order),
            ),
        )
    assert notes(workspace) == [
        'Call `refund_order` with `reason`, or it fails with "a reason is required".',
        'When `exchange_items` fails with "not delivered yet", call `change_items`.',
        "Where one `order` needs both, call `set_address` before `pack_order`: "
        'afterwards it fails with "the order is locked".',
    ]


def test_a_bare_fact_comes_last_and_gives_way_to_a_fix(any_workspace):
    bake = ran("oven bake", COLD)
    any_workspace.learn(tasks(3, bake, "flour order --bulk"))
    assert told(any_workspace).splitlines()[-2] == (
        f'- `oven bake` can fail with "{COLD}". (3 tasks)'
    )
    any_workspace.learn(tasks(4, bake, "oven preheat", "oven bake", start=3, day=2))
    assert notes(any_workspace) == [f"Run `oven preheat` before `oven bake`, or {WITH_COLD}"]
    assert "(7 tasks)" in told(any_workspace)


def test_a_substitute_is_advised_until_the_original_works_again(any_workspace):
    any_workspace.learn(tasks(3, ran("yarn test", "sh: yarn: command not found"), "npm test"))
    assert "not `yarn test`" in told(any_workspace)
    any_workspace.learn(tasks(3, "yarn test", start=3, day=2))
    assert "not `yarn test`" not in told(any_workspace)


@pytest.mark.parametrize(
    "step", ["sudo oven unlock", "oven bake --skip-checks", "rm -rf trays", "npm install ovenfix"]
)
def test_a_fix_that_takes_a_risk_waits_for_review(workspace, step):
    workspace.learn(tasks(3, ran("oven bake", COLD), step, "oven bake"))
    assert notes(workspace, "pending_approval") and step not in told(workspace)


def test_what_the_user_then_forbade_is_advised_against(workspace):
    rule = "Never regenerate the snapshots."
    entries = [ran("./taste.sh", "a snapshot differs"), "./taste.sh --renew", said(rule)]
    workspace.learn(tasks(3, *entries, "git checkout -- out"))
    assert told(workspace).count("--renew") == 1
    assert f'do not use `./taste.sh --renew`. The user had to say: "{rule}"' in told(workspace)


def test_a_fix_goes_when_it_fails_itself_or_is_needed_no_more(any_workspace):
    def learn(day, count, *entries):
        any_workspace.learn(tasks(count, *entries, start=10 * day, day=day))
        return notes(any_workspace)

    learn(1, 5, ran("oven test", "no profile"), "oven test --profile old")
    assert learn(2, 4, ran("oven test --profile old", "it is gone"), "oven test --profile new") == [
        'Run `oven test --profile new`, or it fails with "it is gone".'
    ]
    learn(3, 3, ran("till sync", "no shop given"), "till sync --shop north")
    assert not any("till" in note for note in learn(4, 5, "till sync"))


def test_the_same_line_in_each_tasks_own_file_is_a_fix(workspace):
    def new_recipe(name):
        path = f"recipes/{name}/card.toml"
        entries = [wrote(path, f"name = {name}"), ran("oven bake", COLD), wrote(path, "hot = true")]
        return task(name, *entries, "oven bake")

    workspace.learn([*map(new_recipe, ["rye", "oat", "corn"])])
    assert notes(workspace) == [
        f"Add `hot = true` to `recipes/<name>/card.toml` before `oven bake`, or {WITH_COLD}"
    ]


@pytest.mark.parametrize(
    ("wrong", "right", "form"),
    [
        ("1{}.5", "1{}50", "in hundredths, such as cents"),
        ("1{}.03.2026", "2026-03-1{}", "as YYYY-MM-DD"),
        ("rye{}x", "RYE{}X", "in upper case"),
    ],
)
def test_an_arguments_form(workspace, wrong, right, form):
    for n in range(3):
        calls = used("book", "bad value", x=wrong.format(n)), used("book", x=right.format(n))
        workspace.learn(task(n, *calls, source="shop"))
    assert notes(workspace) == [f'Call `book` with `x` {form}, or it fails with "bad value".']


def test_a_value_that_was_not_always_right_is_not_served_as_if_it_were(workspace):
    for n, shop in enumerate(["north"] * 4 + ["south"]):
        workspace.learn(task(n, ran("till sync", "which shop"), f"till sync --shop {shop}"))
    assert "`till sync --shop <north|other>`" in notes(workspace)[0]

import json
import random
import shlex

import pytest

from evolution_workers.contracts.outcome import parse_outcome
from evolution_workers.safety import PrivateValues, has_mask, redact, scrub
from evolution_workers.traces import Trace


def scrubbed(*entries, **fields):
    """Every case also checks that a second scrub, after storing, changes nothing."""
    transcript = [{"role": "user", "text": e} if isinstance(e, str) else e for e in entries]
    raw = parse_outcome({"task_id": "t", "goal": "g", "transcript": transcript} | fields)
    before = raw.to_json()
    once = scrub(raw)
    assert raw.to_json() == before
    assert scrub(parse_outcome(once.to_json())).to_json() == once.to_json()
    return once


def call(text="", **fields):
    return {"role": "call", "tool": "tool", "text": text} | fields


SECRETS = [
    ('{"security_answer": "Fluffy"}', "Fluffy"),
    ('{"session_cookie": "a8Kq2LmZ09xPq"}', "a8Kq2LmZ09xPq"),
    ("Mi contraseña es girasol, gracias", "girasol"),
    ("La contraseña de la base de datos es «luna llena»", "luna llena"),
    ("パスワードはsakuraです", "sakura"),
    ("パスワードは「さくら餅」です", "さくら餅"),
    ("Das Passwort lautet Apfelbaum.", "Apfelbaum"),
    ("Mon mot de passe est : soleil", "soleil"),
    ("我的密码是woaini，请登录", "woaini"),
    ("비밀번호는 sarang입니다", "sarang"),
    ("Мой пароль: солнышко", "солнышко"),
    ("A minha senha é abacaxi", "abacaxi"),
    ("the password for staging is tulip and the user is ops", "tulip"),
    ("Set the password to marmalade.", "marmalade"),
    ("redis-cli AUTH walrus", "walrus"),
    ("API_SECRET=supersecret make run", "supersecret"),
    ("Usa la contraseña girasol para entrar", "girasol"),
    ("use password letmein to log in", "letmein"),
    ("管理者のパスワード：たんぽぽ", "たんぽぽ"),
    ("パスワードはひまわりです", "ひまわり"),
    ("send AUTH swordfish first", "swordfish"),
    ("Enter code 482913 from the message", "482913"),
    ("deployctl -p hunter22", "hunter22"),
    ("AUTH reader walrus", "walrus"),
    ("ship login --token plum", "plum"),
    ("mysql -u app -pkiwi shop", "kiwi"),
    ("report -u ops -p mango", "mango"),
    ("STRIPE_KEY=pear make run", "pear"),
    ("export DB_PASSWORD='two words'", "two words"),
    ("psql postgres://app:otter@db/shop", "otter"),
    ("curl -u ops:heron <url>", "heron"),
    ("echo badger | docker login --password-stdin", "badger"),
    ("Your verification code is 482913.", "482913"),
    ("認証コードは7731です", "7731"),
    ("Der Bestätigungscode lautet 550 912", "550 912"),
    ("904417 is your login code", "904417"),
    ("7z x -pWalnuss a.7z", "Walnuss"),
    ("unrar x -pwalnut a.rar", "walnut"),
    ("rpcclient -U ops%walnut nas", "walnut"),
    ("http --auth ops:walnut <url>", "walnut"),
    ("sqlplus -s hr/walnut@orcl @a.sql", "walnut"),
    ("The passphrase is plum otter kettle, thanks", "plum otter kettle"),
    ("passphrase: correct plum otter kettle", "correct plum otter kettle"),
    ("Take token: wxyz-qrst and try again", "wxyz-qrst"),
    ('{"client_secret": "quince"}', "quince"),
]


@pytest.mark.parametrize(("given", "secret"), SECRETS)
def test_a_secret_goes_everywhere_however_weak(given, secret):
    echo = call(f"rejected {secret} twice", arguments={"q": [{secret: secret}]}, written=secret)
    kept = scrubbed(echo, given, goal=f"try {secret}", corrections=[f"not {secret}"])
    assert secret not in kept.to_json()
    assert kept.transcript[0].text == "rejected [secret] twice"
    assert secret not in redact(given)
    assert secret not in scrubbed(goal=given, corrections=[f"not {secret}"]).to_json()


def test_a_secret_goes_in_its_encoded_forms():
    forms = ["a%20b%26%22c", "a+b%26%22c", 'a b&\\"c', 'a\\ b\\&\\"c']
    kept = scrubbed(call(arguments={"password": 'a b&"c'}), *(f"got {form}" for form in forms))
    assert {entry.text for entry in kept.transcript[1:]} == {"got [secret]"}


def test_the_answer_to_a_request_for_a_password_is_one():
    kept = scrubbed({"role": "assistant", "text": "What is your password?"}, "marigold")
    assert kept.transcript[1].text == "[secret]"


def failed(command, error):
    return call(error, command=command, status="failed")


@pytest.mark.parametrize(
    ("first", "error", "then", "kept"),
    [
        ("box get", "no", "box unlock {}", "plum-otter-kettle"),
        ("box get", "no", "box safe login ops {} --quiet", "walnut"),
        ("box get", "no", "box auth {}", "Walnut7"),
        ("box get a", "Wrong password", "box get -k {} a", "walnut"),
        ("box get a", "Enter PIN:", "box get a {}", "4821"),
        ("box get a", "an API key is required", "ZUGANG={} box get a", "walnut"),
        ("box hr a", "logon denied", "box hr/{} a", "walnut"),
    ],
)
def test_a_password_is_known_by_its_place_in_a_call(first, error, then, kept):
    entries = failed(first, error), call(command="ls"), call(kept, command=then.format(kept))
    last = scrubbed(*entries).transcript[-1]
    assert (last.command, last.text) == (then.format("[secret]"), "[secret]")


def test_an_argument_that_answers_a_request_for_a_pin_is_secret():
    asked = call("PIN required", arguments={"door": "east"}, status="failed")
    kept = scrubbed(asked, call(arguments={"door": "east", "answer": "4821"}))
    assert kept.transcript[1].arguments == {"door": "east", "answer": "[secret]"}


@pytest.mark.parametrize(
    ("first", "error", "then"),
    [
        ("box get", "ledger-db is locked", "box unlock ledger-db"),
        ("box get", "no credentials", "box get --profile billing"),
        ("box get", "no credentials", "box get --from secrets/box.json"),
        ("box get", "no credentials", "box login --device"),
        ("box get", "no credentials", "box whoami"),
        ("box get", "no password: try --via keyring", "box get --via keyring"),
        ("box get", "duplicate key", "box get --on-conflict merge"),
        ("pytest", "FAILED test_password", "pytest -k hashing"),
    ],
)
def test_a_fix_that_gives_no_password_survives(first, error, then):
    assert scrubbed(failed(first, error), call(command=then)).transcript[1].command == then


def test_an_argument_that_names_a_role_holds_a_person():
    kept = scrubbed(call(arguments={"second_approver": "Oyelaran Quist", "title": "Night Build"}))
    assert [*kept.transcript[0].arguments.values()] == ["[name-1] [name-2]", "Night Build"]


def test_a_stock_password_is_masked_only_where_it_is_given():
    kept = scrubbed(call(command="DB_PASSWORD=test make test", arguments={"pin": 12}))
    assert kept.transcript[0].command == "DB_PASSWORD=[secret] make test"
    assert kept.transcript[0].arguments == {"pin": "[secret]"}


def test_labelled_values_get_the_same_pseudonym_everywhere():
    record = {
        "first_name": "Oyelaran",
        "lastName": "Quist",
        "address1": "9 Fen End",
        "zip": "40211",
    }
    record |= {"dob": "1971-02-03", "user_id": "oq_5521", "email": "oq@mail.example"}
    said = "OYELARAN quist, oq_5521, of 9 Fen End 40211, 1971-02-03, oq@mail.example"
    failed = {"action_semantics": "find", "execution_status": "failed", "reason": "no Oyelaran"}
    kept = scrubbed(said, call(json.dumps(record)), goal=said, lineage=[failed])
    masked = "[name-1] [name-2], [id-1], of [address-1] [address-2], [dob-1], [email-1]"
    assert kept.goal == kept.transcript[0].text == masked
    assert json.loads(kept.transcript[1].text)["lastName"] == "[name-2]"
    assert kept.lineage[0].reason == "no [name]"
    assert all(map(has_mask, masked.split(", ")))


def test_arguments_are_cleaned_at_any_depth_and_keep_their_shape():
    given = {"to": [{"name": "Tuva Eklo", "phone": "5550 1234"}], "customer_id": 7, "n": 2.5}
    given |= {"payment_id": "gift_card_7091239", "env": {"name": "DB_PASS", "value": "x"}}
    assert scrubbed(call(arguments=given)).transcript[0].arguments == {
        "to": [{"name": "[name-1] [name-2]", "phone": "[phone-1]"}],
        "customer_id": "[id-2]",
        "n": 2.5,
        "payment_id": "gift_card_[id-1]",
        "env": {"name": "DB_PASS", "value": "[secret]"},
    }


@pytest.mark.parametrize(
    ("text", "private"),
    [
        ("Hi, my name is Oyelaran Quist and I need help", "Oyelaran Quist"),
        ("Oyelaran Quist asked twice", "Oyelaran Quist"),
        ("I'm Tuva Eklo.", "Tuva Eklo"),
        ("Helena Vogt asked for this", "Helena Vogt"),
        ("José Núñez lo pidió", "José Núñez"),
        ("Me llamo Iker Zubiri", "Iker Zubiri"),
        ("Je m’appelle Maëlle Guérin", "Maëlle Guérin"),
        ("Bitte frag Frau Öztürk", "Öztürk"),
        ("Меня зовут Олег Попов", "Олег Попов"),
        ("山田太郎と申します", "山田太郎"),
        ("我叫王小明，请退款", "王小明"),
        ("Author: Tuva Eklo <te@mail.example>", "Tuva Eklo te@"),
        ('pr open --approver "Oyelaran Quist"', "Oyelaran Quist"),
        ("pr open --requested-by='Oyelaran Quist'", "Oyelaran Quist"),
        ('RELEASE_MANAGER="Oyelaran van Quist" make', "Oyelaran Quist"),
        ('{"reviewer": "Oyelaran Quist"}', "Oyelaran Quist"),
        ("I was born on March 3, 1980", "March 1980"),
        ("Send it to 41 Alder Grove Road, zip code 60614", "41 Alder 60614"),
        ("Ich wohne in der Lindenstraße 12, Bonn", "Lindenstraße"),
        ("My customer number is K-77120", "77120"),
        ("ls /home/teklo/app shows teklo staff", "teklo /home"),
        ("C:\\Users\\teklo\\app is of teklo", "teklo"),
    ],
)
def test_people_in_prose_are_masked(text, private):
    kept = scrubbed(text, goal=text).to_json()
    assert [part for part in private.split() if part in kept] == []


UNHARMED = [
    "PYTHONPATH=src python3 -m unittest",
    "x deploy mailer 1.9.0 --env staging --zone eu-2",
    "error P-114: add changes/x.md",
    "bun run lint:fix",
    "mkdir -p build/out && pytest -p no:cacheprovider && cargo test -p core",
    "docker run -u app -p 8080:80 -f Dockerfile.dev",
    "manage.py test --settings=shop.settings.prod",
    "sed -n '/start/,/end/p' notes.txt",
    "/usr/bin/python3: No module named pytest",
    'ship login --token "$SHIP_TOKEN"',
    "mysql -u app -p$DB_PASSWORD shop",
    'curl -u "$USER:$TOKEN" <url>',
    "git config user.name",
    "find . -path a -print && cc -pthread a.c && date -u +%H:%M",
    "docker run -u app:staff img",
    'pr open --title "Release Notes" --name "Night Build"',
    "The passphrase is stored in the vault. Password: authentication failed",
    "gh auth setup-git",
    "ship auth print-access-token",
    "ship login registry.example.org",
    "stack up auth billing",
    "grep login handlers",
    "mkdir auth billing",
    "ship unlock state/a.lock",
    "pin numpy to 2024 builds, and use password authentication for ssh",
    "Make the tests pass: `make check`. KEY: title",
    "La contraseña es incorrecta. Das Passwort ist falsch. The password is required.",
    "パスワードは必須です",
    "NOAUTH Authentication required. AUTH failed",
    "def greet(first_name: str, user_id: int64): return user.first_name",
    '{"name": "Water Bottle", "address": "any"}',
    "I'm Sorry. This is Great. Took 12 ms Total",
]


@pytest.mark.parametrize("text", UNHARMED)
def test_what_advice_is_made_of_survives(text):
    assert scrubbed(call(command=text)).transcript[0].command == text


def test_a_name_that_is_a_word_spares_the_word():
    kept = scrubbed(call("Mark will use pytest.mark", arguments={"first_name": "Mark"}))
    assert kept.transcript[0].text == "[name-1] will use pytest.mark"


def test_a_command_still_parses_after_masking():
    rng = random.Random(7)
    parts = ["mysql -pkiwi7", "x --token abc123", "A_KEY=pear", "curl http://h.example/a?b=1"]
    parts += ["cat /home/teklo/a", "curl -u a:heron9", "mail te@mail.example", "sshpass -p fig"]
    for _ in range(200):
        command = rng.choice(parts)
        for _ in range(rng.randrange(3)):
            wrap = rng.choice([shlex.quote, json.dumps, "$({})".format])
            command = f"{rng.choice(['sh -c', 'echo'])} {wrap(command)}"
        kept = scrubbed(call(command=command)).transcript[0].command
        assert has_mask(kept)
        assert len(shlex.split(kept)) == len(shlex.split(command))
        assert kept.count("(") == kept.count(")")


def test_any_mixture_settles_in_one_scrub():
    rng = random.Random(11)
    pieces = [word for text, _ in SECRETS for word in (text, *text.split())] + UNHARMED
    pieces += ["Helena Vogt", "Dear", "[name-1]", "first_name:", "a@b.example", "\0", '"', "\n"]
    for _ in range(300):
        a, b, c, d = (rng.choice(["", " "]).join(rng.choices(pieces, k=4)) for _ in range(4))
        scrubbed(a, call(b, arguments={c: d, "user_id": d}), goal=b, corrections=[c])


def test_without_a_transcript_names_are_left_as_they_were():
    kept = scrubbed(goal="I'm Helena Vogt, hv@mail.example")
    assert kept.goal == "I'm Helena Vogt, [email]"


def test_values_noticed_earlier_are_masked_and_their_numbers_are_not_given_again():
    values = PrivateValues()
    values.notice({"result": ["x" * 50_000 + ' {"last_name": "Quist"} password=otter']})
    masked = values.mask("Quist, otter and Helena Vogt")
    assert masked == "[name-1], [secret] and Helena Vogt"
    assert scrubbed(masked).transcript[0].text == "[name-1], [secret] and [name-2] [name-3]"


def test_many_values_are_masked_like_a_few():
    values = PrivateValues()
    values.notice([{"user_id": f"u{number:05}"} for number in range(500)])
    assert values.mask("U00007, u00499, u00007, u000071") == "[id-1], [id-2], [id-1], u000071"


def test_a_trace_masks_what_was_labelled_in_a_part_that_is_not_kept():
    trace = Trace("test", goal="Tidy the account")
    trace.works_in("/home/teklo/shop")
    filler = "a line of no interest\n" * 500
    found = f'{filler}"last_name": "Quist"\nLa contraseña es girasol\n{filler}'
    trace.result(trace.call("read_notes", {}), found)
    trace.result(trace.call("note", {"text": "Quist, girasol, teklo"}), "ok")
    entry = scrub(trace.outcome()).transcript[-1]
    assert entry.arguments == {"text": "[name-1], [secret], [name-2]"}

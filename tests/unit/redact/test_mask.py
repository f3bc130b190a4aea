"""The lines of leaks.txt and ordinary.txt are model-labelled. The secrets are made up."""

import random
import re
import string
from pathlib import Path

import pytest

from hangdoctor.redact import literals, mask, mask_arguments, mask_message

SECRETS = {
    "<random>": "Zk4tVw9QpL2xRn7c",
    "<lower>": "k3j9x0qm2v7zt1wa",
    "<hex>": "0f1e2d3c4b5a6978" * 2,
    "<base64>": "bWFkZS11cDp2YWx1ZS8rMTIz",
    "<word>": "sunflower",
    "<chosen>": "hunter22",
    "<punctuated>": "Tr0ub!dor&3x",
}
LEAKS, ORDINARY = (Path(__file__).with_name(name).read_text().splitlines() for name in ("leaks.txt", "ordinary.txt"))


def filled(text, secrets=SECRETS):
    return re.sub("|".join(secrets), lambda found: secrets[found[0]], text)


def shows(text, secrets=SECRETS):
    return any(secret[at : at + 6] in text for secret in secrets.values() for at in range(len(secret) - 5))


def test_secrets_are_masked():
    assert [masked for line in LEAKS if shows(masked := mask(filled(line)))] == []


def test_secrets_are_masked_inside_a_message_that_the_probe_has_joined():
    messages = (f"upload failed: {filled(line)} [caused by OSError: refused]" for line in LEAKS)

    masked = list(map(mask, messages))

    assert [text for text in masked if shows(text) or not text.endswith("[caused by OSError: refused]")] == []


@pytest.mark.parametrize("is_source", [False, True])
def test_ordinary_text_is_kept(is_source):
    assert [masked for line in ORDINARY if (masked := mask(line, is_source=is_source)) != line] == []


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("connect(password=typed, port=1)", "connect(password=typed, port=1)"),
        ("password = answer", "password = answer"),
        ("model = DINOv3ViTEncoder(config)", "model = DINOv3ViTEncoder(config)"),
        ('connect("host=db password=<word> port=1")', 'connect("host=db password=*** port=1")'),
        ("connect()  # password = <word>", "connect()  # password = ***"),
        ("db_password: <word>", "db_password: ***"),
        ("export PGPASSWORD=<word>", "export PGPASSWORD=***"),
        ("<base64><base64>", "***"),
    ],
)
def test_source_keeps_its_variables_and_loses_the_secrets_in_its_strings(line, shown):
    assert mask(filled(line), is_source=True) == shown


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("--hf-token|<word>|--lr|0.1", "--hf-token|***|--lr|0.1"),
        ("--passphrase|two <word> words|data", "--passphrase|***|data"),
        ("--db-pass=it's <word>|data", "--db-pass=***|data"),
        ("--password|<word>.flowers", "--password|***"),
        ("--use-auth-token|--lr|0.1", "--use-auth-token|--lr|0.1"),
        ("curl|-u|me:<word>|-H|X-Api-Key: <word>", "curl|-u|me:***|-H|X-Api-Key: ***"),
        ("wandb|login|<hex>", "wandb|login|***"),
        ("sshpass|-p|<word>|ssh", "sshpass|-p|***|ssh"),
        ("db.password=<word>&a=b|lr=1", "db.password=***|lr=1"),
        ("sh|-c|API_KEY=<word> python train.py", "sh|-c|API_KEY=*** python train.py"),
    ],
)
def test_a_command_loses_only_its_secrets(given, shown):
    assert "|".join(mask_arguments(filled(given).split("|"))) == shown


def test_a_message_is_cut_short():
    assert len(mask_message("x" * 10_000, 50)) == 50


def test_a_secret_is_not_shown_for_being_cut_in_half():
    for padding in range(150, 200):
        assert not shows(mask_message(filled(f"password={'x' * padding} mysql://me:<word><word>@db"), 50))


def test_any_generated_key_is_masked_beside_a_name_and_most_are_without_one():
    draw = random.Random(1).choices
    keys = ["".join(draw(string.ascii_letters + string.digits, k=32)) for _ in range(300)]
    forms = ("api_key={}", "'Authorization': 'Key {}'", "https://{}@host/", "--token {}", "ftp://me:{}/a@host")

    assert [key for key in keys for form in forms if shows(mask(form.format(key)), {"": key})] == []
    assert sum(mask(f"refused {key}") == "refused ***" for key in keys) > 0.9 * len(keys)


def test_masking_twice_changes_nothing_more():
    chance = random.Random(2)
    lines = [*map(filled, LEAKS), *ORDINARY, "***", "İ\udcff"]
    for _ in range(2000):
        text = "".join(line[chance.randrange(len(line)) :][: chance.randint(1, 60)] for line in chance.sample(lines, 3))
        is_source = chance.random() < 0.5

        once = mask(text, is_source=is_source)

        assert mask(once, is_source=is_source) == once
        assert once.encode()


@pytest.mark.parametrize("unit", ["key=", "token=a(", 'key="\\"', "-u a:", "login -p ", "cookie: a=b;", "sig:"])
def test_values_are_read_a_bounded_number_of_times(unit, monkeypatch):
    read, end = [], literals._end

    def counted(text, start, quote, limit):
        read.append((found := end(text, start, quote, limit)) - start)
        return found

    monkeypatch.setattr(literals, "_end", counted)
    text = unit * 1000 + " password=x"

    mask(text)

    assert 0 < sum(read) < literals.JUDGED * len(text)

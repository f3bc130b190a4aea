"""What a bad entry about a library is told."""

import pytest

from hangdoctor.entries.parse import decode
from hangdoctor.libraries.registry import ENTRIES
from hangdoctor.model.base import HangdoctorError
from hangdoctor.rules.catalog import CATALOG
from hangdoctor.settings import load_settings

HEAD = "[tool.hangdoctor.libraries.store]\n"
WAIT = "[[tool.hangdoctor.libraries.store.waits]]\n"
ADVICE = "[[tool.hangdoctor.libraries.store.advice]]\n"


def load(folder, text):
    (folder / "pyproject.toml").write_text(text)
    return decode(load_settings({}, pytest.fail, str(folder), {}).libraries)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[tool.hangdoctor]\nlibraries = ["store"]', "headed [tool.hangdoctor.libraries.NAME]"),
        ("[tool.hangdoctor.library.store]", "did you mean 'libraries'?"),
        ("[tool.hangdoctor.libraries.blob-store]", "libraries.blob-store is not a top-level import name"),
        ("[tool.hangdoctor.libraries.queue]", "libraries.queue cannot be described"),
        (HEAD + "plumbling = []", "unknown key 'plumbling'; did you mean 'plumbing'?"),
        (HEAD + 'plumbing = ["store.beat:Beat.run"]', "write module:function without the class"),
        (ADVICE + 'rules = []\ntext = "close it"', "advice[0].rules is empty"),
        (HEAD + "plumbing = [1]", "libraries.store.plumbing[0]: expected `str`, got `int`"),
        (HEAD + 'plumbing = ["*"]', "would match every thread"),
        (HEAD + f'without-fork = "{"x" * 601}"', "libraries.store.without-fork is too long"),
        (HEAD + 'ends-forked-children = "yes"', "expected `bool`, got `str`"),
        ('[tool.hangdoctor.libraries.store.waits]\ncall = "store:get"', "head each with double brackets"),
        (WAIT + 'call = "store:get"', "libraries.store.waits[0]: object missing required field `on`"),
        (WAIT + 'call = "store.Client.get"\non = "slot"', "write module:function without the class"),
        (WAIT + 'call = "store:Client.get"\non = "slot"', "write module:function without the class"),
        (WAIT + 'call = "client:get"\non = "slot"', "its module must be store or lie inside it"),
        (WAIT + 'call = "store:get"\non = "replies"', "did you mean 'reply'?"),
        (WAIT + 'call = "store:get"\non = ["slot"]', "libraries.store.waits[0].on is"),
        (ADVICE + 'rules = "pool-exausted"\ntext = "close it"', "did you mean 'pool-exhausted'?"),
        (ADVICE + 'rules = "blocked-io"', "missing required field `text`"),
    ],
)
def test_a_bad_entry_is_refused_with_its_key_and_the_way_out(tmp_path, text, message):
    with pytest.raises(HangdoctorError) as refusal:
        load(tmp_path, text)

    assert str(refusal.value).startswith(f"{tmp_path / 'pyproject.toml'}: ")
    assert message in str(refusal.value)


def test_one_name_stands_for_a_list_and_keys_may_have_underscores(tmp_path):
    text = HEAD + 'plumbing = "store-io-*"\nwithout_fork = "a()"\n' + ADVICE + 'rules = "file-lock"\ntext = "commit"'

    (entry,) = load(tmp_path, text)

    assert (entry.plumbing, entry.without_fork, entry.advice[0].rules) == (("store-io-*",), "a()", ("file-lock",))


def test_the_built_in_entries_advise_on_rules_that_exist():
    advised = {rule for entry in ENTRIES.values() for piece in entry.advice for rule in piece.rules}

    assert advised and advised <= {rule.name for rule in CATALOG if rule.kind == "hang"}

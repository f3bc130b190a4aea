"""What a name says about its value: `password` that it is a secret, `key` that it may be, `pad_token` nothing."""

from __future__ import annotations

from functools import lru_cache

from hangdoctor.redact.patterns import lazy
from hangdoctor.redact.values import Test, is_given, is_irregular, is_long_or_mixed, is_mixed

# Every name for which `test_for` has a test contains one of these.
HINTS = r"pass|pw|secret|token|key|auth|cred|sig|cookie|session|sas|login|bearer|basic|_pat\b|sid\b"

_WORDS = lazy(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
# These end a name, with or without a break: PGPASSWORD, clientSecret.
_CERTAIN = ("password", "passwd", "passphrase", "passcode", "secret", "credential", "credentials", "authorization")
# These are certain after one of the words beside them, and otherwise need a value that passes the test.
_AMBIGUOUS: dict[str, tuple[str, Test]] = {
    "key": ("api access secret private account auth license encryption signing subscription wandb", is_irregular),
    "token": ("api access secret private auth refresh bearer security hf hub github", is_long_or_mixed),
    "pass": ("db user admin root auth proxy smtp ftp ssh pg mysql redis store key", is_mixed),
}
_LIKELY = {"auth", "sig", "signature", "sas", "sid", "sessionid", "cookie", "cookies", "creds", "bearer", "login"}
_POSSIBLE = {"keys", "tokens", "secrets", "passwords", "session", "basic", "relogin", "pat"}
# With one of these in it, an ambiguous name is a tokenizer's, a table's or a model's.
_ORDINARY = {"pad", "eos", "bos", "unk", "sep", "cls", "mask", "special", "start", "end", "stop", "image", "audio"}
_ORDINARY |= {"video", "next", "cache", "sort", "monitor", "metric", "public", "forward", "backward"}
# A name that ends in one of these only tells about a secret.
_ABOUT = {"id", "ids", "name", "file", "path", "dir", "url", "env", "var", "type", "error", "prompt", "field"}
_ABOUT |= {"format", "pattern", "method", "mode", "stdin", "length", "required"}


@lru_cache(maxsize=1024)
def test_for(name: str) -> Test | None:
    """Return what a value of this name must be like to be masked, or None if the name speaks of no secret."""
    words = [word.lower() for word in _WORDS.findall(name)]
    if not words or words[-1] in _ABOUT:
        return is_mixed if words[-2:] == ["session", "id"] else None
    last, joined = words[-1], "".join(words)
    if last.endswith(_CERTAIN) or last in ("pwd", "pw"):
        return is_given
    for ending, (qualifiers, test) in _AMBIGUOUS.items():
        if joined.endswith(tuple(qualifier + ending for qualifier in qualifiers.split())):
            return is_given
        if last == ending:
            return test if _ORDINARY.isdisjoint(words) else None
    if last in _LIKELY or not set(_CERTAIN).isdisjoint(words):
        return is_mixed
    is_possible = last in _POSSIBLE or last.endswith(("token", "key")) or not _AMBIGUOUS.keys().isdisjoint(words)
    return is_irregular if is_possible else None

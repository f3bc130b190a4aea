"""Masks what looks like a secret, because reports get pasted in public."""

import re
from collections.abc import Iterable

MASK = "***"
MESSAGE_LIMIT = 400

_NAME = (
    r"(?:token|secret|passw(?:or)?d|pwd|credentials?|signature|(?:api|access|private|wandb)[_-]?key|auth|\bsig|\bkey)"
)
_PATTERNS = (
    # NAME = "literal", NAME: "literal"
    re.compile(rf"(?i)({_NAME}(?:_\w{{1,20}})?[\"']?\]?\s{{0,4}}[=:]\s{{0,4}}[bfr]?[\"'])[^\"']{{4,}}"),
    # NAME: str = "literal", SERVICE_KEY = "literal"
    re.compile(rf"(?i)({_NAME}(?:_\w{{1,20}})?: ?[\w\[\]| .]{{1,30}}= ?[bfr]?[\"'])[^\"']{{4,}}"),
    re.compile(r"([A-Z]_KEY[\"']?\]?\s{0,4}[=:]\s{0,4}[\"'])[^\"']{4,}"),
    # getenv("ENVIRONMENT_NAME", "literal"), ["--NAME", "literal"], add_argument("--NAME", default="literal")
    re.compile(r"((?:TOKEN|SECRET|PASSWORD|KEY)[A-Z_]{0,20}[\"'], ?(?:default=)?[\"'])[^\"']{4,}"),
    re.compile(rf"(?i)([\"']--[\w-]{{0,40}}{_NAME}[\"'], ?(?:[^()]{{0,40}}default=)?[\"'])[^\"'-][^\"']{{3,}}"),
    # auth=("user", "literal")
    re.compile(r"(?i)(auth ?=? ?\([^,()]{1,60}, ?[\"'])[^\"']{4,}"),
    # --NAME=value, ?NAME=value, ENVIRONMENT_NAME=value, --NAME value
    re.compile(rf"(?i)((?:(?<![\w-])--?|[?&])[\w-]{{0,40}}{_NAME}=)[^\s&\"']+"),
    re.compile(r"(\b[A-Z_]{0,40}(?:TOKEN|SECRET|PASSWORD|KEY)[A-Z_]{0,20}=)[^\s\"']+"),
    re.compile(rf"(?i)((?<![\w-])--[\w-]{{0,40}}{_NAME} )[^\s\"'-]\S*"),
    re.compile(r"(?i)(\b(?:password|passwd|secret|token|api_key)[=:] ?)(?=[\w+/-]{0,40}\d)[\w+/-]{6,}"),
    re.compile(r"(://[^/\s:@]{0,100}:)[^/\s@]{1,200}(?=@)"),
    re.compile(r"(\b(?:Bearer|Basic) )[\w.~+/=-]{12,}"),
    # Tokens that announce themselves by a prefix.
    re.compile(r"()\b(?:hf_[A-Za-z0-9]{20,}|sk-[\w-]{20,}|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,})"),
    re.compile(r"()\b(?:xox[a-z]-[\w-]{10,}|A[KS]IA[0-9A-Z]{16}|AIza[\w-]{30,}|eyJ[\w-]{10,}\.[\w.-]{10,})"),
    re.compile(r"(hooks\.slack\.com/services/|/api/webhooks/)[\w/-]+"),
)
_SECRET_OPTION = re.compile(rf"(?i)--?[\w-]*{_NAME}$")
_ARGUMENT_SECRET = re.compile(rf"(?i)^([\w.+-]{{0,60}}{_NAME}=).+")


def mask(text: str) -> str:
    """Return the text with its secrets masked and its undecodable bytes made visible, so that it can be saved."""
    for pattern in _PATTERNS:
        text = pattern.sub(rf"\g<1>{MASK}", text)
    return printable(text)


def printable(text: str) -> str:
    """Return the text with lone surrogates, which file names can hold and JSON cannot, as escapes."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def mask_message(text: str, limit: int = MESSAGE_LIMIT) -> str:
    """Return a message masked and cut short."""
    masked = mask(text[: 4 * limit].strip())
    return masked if len(masked) <= limit else masked[: limit - 1] + "…"


def mask_arguments(arguments: Iterable[str]) -> tuple[str, ...]:
    """Return a command line masked, including the values that follow options such as `--token`."""
    masked, previous = [], ""
    for argument in arguments:
        hidden = _SECRET_OPTION.fullmatch(previous[:100]) and not argument.startswith("-")
        masked.append(MASK if hidden else mask_message(_ARGUMENT_SECRET.sub(rf"\g<1>{MASK}", argument), 200))
        previous = argument
    return tuple(masked)

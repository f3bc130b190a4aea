import pytest

from hangdoctor.redact import mask, mask_arguments, mask_message


@pytest.mark.parametrize(
    "text",
    [
        'API_KEY = "s3cr3tvalue"',
        "login(token='s3cr3tvalue')",
        "https://me:s3cr3tvalue@example.org/data",
        "https://example.org/data?X-Amz-Signature=s3cr3tvalue&part=2",
        "WANDB_API_KEY=s3cr3tvalue python train.py",
        "Authorization: Bearer s3cr3tvalue0123",
        'api_key: str | None = "s3cr3tvalue"',
        'os.environ["COMET_KEY"] = "s3cr3tvalue"',
        'os.environ.setdefault("WANDB_API_KEY", "s3cr3tvalue")',
        'parser.add_argument("--hf-token", type=str, default="s3cr3tvalue")',
        'subprocess.run(["upload", "--password", "s3cr3tvalue"])',
        'requests.get(url, auth=("me", "s3cr3tvalue"))',
    ],
)
def test_secrets_are_masked(text):
    assert "s3cr3t" not in mask(text)


@pytest.mark.parametrize("text", ["tokens = tokenizer(text)", "for key in batch:", "rows.sort(key=len)"])
def test_ordinary_code_is_kept(text):
    assert mask(text) == text


def test_the_value_after_a_secret_option_is_masked():
    assert mask_arguments(["--hf-token", "abc", "--lr", "0.1"]) == ("--hf-token", "***", "--lr", "0.1")


def test_a_message_is_cut_short():
    assert len(mask_message("x" * 10_000, 50)) == 50

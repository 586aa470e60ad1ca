"""What is taken for a secret, and what is left alone. Every secret here is made up."""

import random
import string

import pytest

from gpuleak import _heap

TOKEN = "hf_" + "MadeUp" * 5
HEX = "0123456789abcdef" * 3


@pytest.mark.parametrize(
    "key",
    [
        *("HF_TOKEN_READ", "hf_token", "token", "apiKey", "db.password", "AWS_SECRET_ACCESS_KEY"),
        *("--api-key", "X-Amz-Signature", "github_token_2", "accessToken", "TOKEN_PROD"),
        *("dbpass", "token2", "HF_TOKEN2", "KEY1", "pw1", "COMPASS_DB_PASS"),
    ],
)
def test_secret_keys(key):
    assert _heap.is_secret_key(key)


@pytest.mark.parametrize(
    "key",
    [
        *("max_new_tokens", "pad_token_id", "tokenizer", "token_mixer", "keypoints", "author"),
        *("bypass", "lowpass_hz", "passes", "word2vec", "token2id", "", "é"),
    ],
)
def test_other_keys(key):
    assert not _heap.is_secret_key(key)


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("postgres://me:p@ss@db/runs", "postgres://...@db/runs"),
        ("postgres://me:pa/ss@db/runs", "postgres://...@db/runs"),
        ("https://x/a?token=abcd&page=2", "https://x/a?token=...&page=2"),
        ("https://x/a?v=1&X-Amz-Signature=abcd", "https://x/a?v=1&X-Amz-Signature=..."),
        ("host=db password='a b' port=1", "host=db password='...' port=1"),
        ("Server=db;Pwd=abcd;Port=1", "Server=db;Pwd=...;Port=1"),
        ('{"api_key": "abcd", "lr": 1}', '{"api_key": "...", "lr": 1}'),
        ("Authorization: Bearer abcd", "Authorization: Bearer ..."),
        ("Bearer abcd", "Bearer ..."),
        ("train --hf-token abcd --lr 1", "train --hf-token ... --lr 1"),
        ("[--token, abcd]", "[--token, ...]"),
        (TOKEN, "..."),
        (f"run-{TOKEN}-2", "run-..."),
        (f"login {HEX[:40]}", "login ..."),
        ("q8ZrT3mK0xWb7LpN2vYc5HsJ9dFg", "..."),
    ],
)
def test_secrets_in_data(text, hidden):
    assert _heap.hide_secrets(text) == hidden


@pytest.mark.parametrize(
    "text",
    [
        "https://example.org/a@b?page=2",
        "https://example.org:8080/a@b",
        "pass=2,lr=0.1",
        "lr=0.1 max_tokens=5 --use-auth --fast",
        "tests/test_auth.py::test_key[a-b]",
        "Wav2Vec2ConformerForPreTraining",
        "sk-learn-baseline-with-scaling",
        f"/hub/snapshots/{HEX[:40]}/model",
        HEX[:32],  # An MLflow run's ID.
    ],
)
def test_other_data(text):
    assert _heap.hide_secrets(text) == text


@pytest.mark.parametrize(
    "code",
    [
        'model = load(name, token="$")',
        "os.environ[HF_TOKEN] = '$'  # $",
        'password: str = b"$"',
        'fetch(password=os.getenv("$", "$"))',
        'fetch(api_key=os.environ.get("$") or "$")',
        'fetch(auth=("$", "$"))',
        'login("$" if user else "$" "$", R"$")',
        'user, db_pass = "$", "$"',
        'USER, PASS = "$", "$"',
        'fetch(creds=("$", "$"))',
        'authenticate("$", "$")',
        'connect(\n    "$",  # $\n    (\n"$"),\n    secret=True,\n)',
        'password = \\\r\n    "$"',
        'password = """\n    $\r\n\n$"""',
        'password = "$\\\n$"',
        'rows = fetch(f"https://$@host/rows")',
        "x = load()  # key=$",
    ],
)
def test_plain_words_that_are_secrets_in_code(code):
    around = 'before = "shown"\n{}\nafter = "shown"'.format
    hidden = _heap.hide_secrets_in_code(around(code.replace("$", "madeup")))
    assert hidden == around(code.replace("$", "..."))


@pytest.mark.parametrize(
    "code",
    [
        'os.environ.setdefault("WANDB_API_KEY", "madeup")',
        'get(url, headers={"Authorization": "madeup"})',
        'run(["train", "--api-key", "madeup"])',
        'settings = {"user": "me", "pass": "madeup"}',
        'url = f"{get("password", "madeup")}/{{"',
        'x = load()  # was: load(auth=("me", "madeup"))',
    ],
)
def test_the_credential_may_be_named_in_a_string_or_in_disused_code(code):
    assert "madeup" not in _heap.hide_secrets_in_code(code)


@pytest.mark.parametrize("secret", ["madeup2", "Madeup2024", "m@deup!", "madeup-by-me"])
@pytest.mark.parametrize(
    "code",
    ['Client(key=given or "$")', 'os.getenv("WANDB_KEY", "$")', 'run(["--key", "$"], "Accuracy")'],
)
def test_beside_a_key_what_is_like_a_password_is_hidden(code, secret):
    assert _heap.hide_secrets_in_code(code.replace("$", secret)) == code.replace("$", "...")


@pytest.mark.parametrize("alphabet", [string.ascii_letters + string.digits, "0123456789abcdef"])
def test_nearly_every_random_key_is_hidden_without_a_name(alphabet):
    chance = random.Random(0)
    codes = [f"Client('{''.join(chance.choices(alphabet, k=24))}')" for _ in range(1000)]
    assert sum(_heap.hide_secrets_in_code(code) != "Client('...')" for code in codes) <= 10


def test_a_number_may_be_a_password():
    code = "connect(password=$, port=54321)\nx = {'...': $}\nstart_token = 50256"
    given = code.replace("$", "123456").replace("...", "pwd")
    assert _heap.hide_secrets_in_code(given) == code.replace("$", "...")


def test_a_token_is_known_by_its_shape_wherever_a_path_has_it():
    assert _heap.hide_secrets_in_quotes(f"a['{TOKEN}'].{TOKEN}[0]") == "a['...']....[0]"
    assert _heap.hide_secrets_in_quotes(prose := "The run's key=value isn't quoted.") == prose


@pytest.mark.parametrize(
    "code",
    [
        "out = attention(query=q, key=k, token=token)",
        'rows.sort(sort_key="val_loss"); pad_token = "<pad>"',
        'rows[key].append(out["x_norm_clstoken"].to("cuda:0"))  # per-sample',
        'if mode == "test": pass',
        'for name in ("key", "value"): cache[name] = out["past_key_values"]',
        'next_token = out["logits"].to("cuda:0")  # The forward pass doesn\'t keep a token.',
        'load("meta-llama/Llama-2-7b-hf", "Qwen/Qwen2.5-0.5B", "facebook/wav2vec2-base-960h")',
        'make("ResNet50", "IMAGENET1K_V2", "MSELoss", "LSTMCell", "bfloat16", "train2017")',
        'print(f"\\nACCURACY {correct / len(rows):.4f} at {datetime.now():%Y%m%d}")  # PyTorch',
    ],
)
def test_other_code(code):
    assert _heap.hide_secrets_in_code(code) == code


def test_a_secret_variables_value_is_hidden_wherever_it_stands(monkeypatch):
    monkeypatch.setenv("SERVICE_PASSWORD", "plain words")
    monkeypatch.setenv("SERVICE_NAME", "other words")
    assert _heap.hide_secrets("plain words, other words") == "..., other words"
    assert _heap.hide_secrets_in_code("clients['plain words']") == "clients['...']"


@pytest.mark.parametrize(
    "hide", [_heap.hide_secrets, _heap.hide_secrets_in_quotes, _heap.hide_secrets_in_code]
)
def test_any_text_stays_valid_and_never_grows(hide):
    chance = random.Random(0)
    parts = [*string.punctuation, " ", "\n", "é", "→", "://", "token", "--key", "Bearer ", TOKEN]
    parts += ["'", '"', "=", 'f"{', '"""'] * 4
    for _ in range(20_000):
        text = "".join(chance.choices(parts, k=chance.randrange(12)))
        assert len(hide(text).encode()) <= len(text.encode()), text
        if hide is _heap.hide_secrets_in_code:
            assert hide(text).count("\n") == text.count("\n"), text

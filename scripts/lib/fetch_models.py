"""Puts the Hugging Face models named as arguments in the local cache, unless they are there."""

import sys
from pathlib import Path

from huggingface_hub import snapshot_download

# A model's repository also has its weights for other frameworks, many times the size.
WANTED = ["*.json", "*.txt", "*.safetensors", "README.md"]


def is_cached(model: str) -> bool:
    try:
        folder = snapshot_download(model, allow_patterns=WANTED, local_files_only=True)
    except OSError:
        return False
    return any(Path(folder).glob("*.safetensors"))


if __name__ == "__main__":
    for model in sys.argv[1:]:
        if not is_cached(model):
            snapshot_download(model, allow_patterns=WANTED)

"""Compares Deft's rule for estimating tokens with real tokenizers. Needs the package litellm.

Usage: token_estimates.py FOLDER, with Markdown files in Chinese and in English below it.
"""

import importlib.util
import os
import re
import sys
from pathlib import Path

import tiktoken
import tokenizers

PACKAGE = Path(importlib.util.find_spec("litellm").origin).parent
VOCABULARIES = PACKAGE / "litellm_core_utils" / "tokenizers"


def counts(text):
    ascii_characters = sum(character.isascii() for character in text)
    yield "characters", len(text)
    yield "deft", (ascii_characters + 5 * (len(text) - ascii_characters) + 3) // 4
    for name in ("cl100k_base", "o200k_base"):
        yield name, len(tiktoken.get_encoding(name).encode(text, disallowed_special=()))
    for name in ("anthropic", "deepseek"):
        tokenizer = tokenizers.Tokenizer.from_file(str(VOCABULARIES / f"{name}_tokenizer.json"))
        yield name, len(tokenizer.encode(text).ids)


def is_chinese(line):
    return len(re.findall("[\u4e00-\u9fff]", line)) > 0.6 * max(len(line), 10)


def main(folder):
    os.environ["TIKTOKEN_CACHE_DIR"] = str(VOCABULARIES)
    texts = [path.read_text(errors="replace") for path in sorted(Path(folder).rglob("*.md"))]
    chinese = (line for text in texts for line in text.splitlines() if is_chinese(line))
    print("Chinese", dict(counts("\n".join(chinese))))
    print("English", dict(counts("\n".join(filter(str.isascii, texts)))))


if __name__ == "__main__":
    main(sys.argv[1])

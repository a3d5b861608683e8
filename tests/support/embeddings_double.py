"""A test double for an embeddings endpoint. A text's vector counts its words on each topic."""

import json

from tests.support.scripted_model import Reply

TOPICS = [("invoice", "bill"), ("photo", "picture"), ("flight", "plane")]


def embed(request):
    """To be a ScriptedModel's `otherwise`."""
    data = [
        {"index": index, "embedding": [0.1, *(sum(map(text.count, words)) for words in TOPICS)]}
        for index, text in enumerate(request["input"])
    ]
    return Reply([json.dumps({"data": data[::-1]}).encode()])

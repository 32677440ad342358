"""Banking77's messages (Casanueva et al. 2020), routed by a real embedding model, all-MiniLM-L6-v2.

Each line of the prompt gives an intent a phrase, at first only its name. The proposer is a script: it gives the right
intent a misrouted message, its three rarest words, or four words in a row. The truth is accuracy on the test split.
"""

import csv
import functools
import random
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .task import Lines

Vectors = NDArray[np.float32]
_MODEL = "Xenova/all-MiniLM-L6-v2"
_MESSAGES = 3000
"""Of the training split, from which each suite is drawn."""


class Routing(NamedTuple):
    intents: int
    cases: int
    by_mean: bool
    """A message goes to the intent with the nearest mean of its phrases, or else with the nearest phrase."""


ROUTINGS = {"bank20-max": Routing(20, 200, by_mean=False), "bank77-mean": Routing(77, 1000, by_mean=True)}


class Banking:
    deterministic = True

    def __init__(self, routing: Routing, seed: int, folder: Path) -> None:
        self.size, self._by_mean = routing.cases, routing.by_mean
        self._data, self._random = _embedded(folder), random.Random(seed)
        intents = sorted(self._random.sample(range(len(self._data["names"])), routing.intents))
        self._rows = self._random.sample(np.flatnonzero(np.isin(self._data["intents"], intents)).tolist(), self.size)
        self._unseen = np.isin(self._data["test_intents"], intents)
        self._phrases = {f"intent {each}": (each, self._data["names"][each]) for each in intents}
        self.original = tuple(self._phrases)
        self._router = functools.lru_cache(64)(self._build_router)
        self._centre = functools.cache(lambda lines: _unit(np.sum([self._phrases[line][1] for line in lines], 0)))

    def run(self, prompt: Lines, case: int) -> str | None:
        row = self._rows[case]
        wanted = self._data["intents"][row]
        return None if self._route(prompt, self._data["messages"][row]) == wanted else str(wanted)

    def truth(self, prompt: Lines) -> float:
        routed = self._route(prompt, self._data["test_messages"][self._unseen])
        return float(np.mean(routed == self._data["test_intents"][self._unseen]))

    def propose(self, prompt: Lines, failures: Sequence[int]) -> Lines:
        for case in self._random.sample(failures, min(len(failures), 3)):
            row, kind = self._rows[case], self._random.choice(["messages", "rare_words", "four_words"])
            if (line := f"{kind} {row}") not in prompt:
                self._phrases[line] = (int(self._data["intents"][row]), self._data[kind][row])
                prompt = (*prompt, line)
        return prompt

    def _route(self, prompt: Lines, messages: Vectors) -> NDArray[np.int64]:
        intents, vectors = self._router(prompt)
        routed: NDArray[np.int64] = intents[np.argmax(messages @ vectors.T, axis=-1)]
        return routed

    def _build_router(self, prompt: Lines) -> tuple[NDArray[np.int64], Vectors]:
        if not self._by_mean:
            intents, vectors = zip(*map(self._phrases.__getitem__, prompt), strict=True)
            return np.array(intents), np.array(vectors)
        by_intent = defaultdict(list)
        for line in prompt:
            by_intent[self._phrases[line][0]].append(line)
        return np.array(list(by_intent)), np.array([self._centre(tuple(lines)) for lines in by_intent.values()])


@functools.cache
def _embedded(folder: Path) -> dict[str, NDArray[Any]]:
    cache = Path(tempfile.gettempdir()) / "kaizen-banking77.npz"
    if not cache.exists():
        np.savez(cache, allow_pickle=False, **_embed_all(folder))
    return dict(np.load(cache))


def _embed_all(folder: Path) -> dict[str, NDArray[Any]]:
    train, test = (list(csv.DictReader((folder / name).open(newline=""))) for name in ("train.csv", "test.csv"))
    chance = random.Random(0)
    train = chance.sample(train, _MESSAGES)
    names = sorted({row["category"] for row in test})
    words = [re.findall(r"[\w']+", row["text"].lower()) for row in train]
    frequency = Counter(word for own in words for word in own)
    starts = [chance.randrange(max(len(own) - 3, 1)) for own in words]
    return {
        "names": _embed([name.replace("_", " ") for name in names]),
        "messages": _embed([row["text"] for row in train]),
        "rare_words": _embed([" ".join(sorted(dict.fromkeys(own), key=frequency.__getitem__)[:3]) for own in words]),
        "four_words": _embed([" ".join(own[start : start + 4]) for own, start in zip(words, starts, strict=True)]),
        "intents": np.array([names.index(row["category"]) for row in train]),
        "test_messages": _embed([row["text"] for row in test]),
        "test_intents": np.array([names.index(row["category"]) for row in test]),
    }


def _embed(texts: list[str]) -> Vectors:
    """The mean of each text's token vectors, at unit length."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    model = InferenceSession(hf_hub_download(_MODEL, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    vectors = []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vectors.append(_unit(model.run(None, inputs)[0][0].mean(axis=0)))
    return np.array(vectors)


def _unit(vector: Vectors) -> Vectors:
    return vector / np.linalg.norm(vector)

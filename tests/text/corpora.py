"""Generated documents and embeddings whose topics are known."""

import zlib

import numpy as np


def documents(topics, each, vocabulary=10, length=5, seed=0):
    """Random words, from a vocabulary of its own for each topic."""
    random, classes = np.random.default_rng(seed), np.repeat(np.arange(topics), each)
    words = random.integers(vocabulary, size=(len(classes), length))
    texts = [" ".join(f"t{c}w{w}" for w in row) for c, row in zip(classes, words, strict=True)]
    return texts, classes


def embeddings(topics, each, columns=48, spread=0.5, seed=0):
    random, classes = np.random.default_rng(seed), np.repeat(np.arange(topics), each)
    noise = spread * random.normal(size=(len(classes), columns))
    return random.normal(size=(topics, columns))[classes] + noise, classes


class WordEncoder:
    """Adds up a random vector for each word, and notes the texts that it is given."""

    def __init__(self):
        self.seen = []

    def encode(self, texts):
        self.seen += texts
        return [sum(map(self.vector, text.split()), np.zeros(64)) for text in texts]

    @staticmethod
    def vector(word):
        return np.random.default_rng(zlib.crc32(word.encode())).normal(size=64)

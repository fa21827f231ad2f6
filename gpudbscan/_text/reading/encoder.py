"""Turning texts into embeddings with the user's model."""

import functools
import os
from collections.abc import Callable
from typing import Protocol, TypeAlias

import numpy as np
from tqdm.auto import tqdm

from gpudbscan import _backends
from gpudbscan._api.settings import refuse
from gpudbscan._backends import Array

from .documents import Documents, count_documents
from .embeddings import read_embeddings

#: Texts for one call of `encode`. Models cut these into batches of their own.
_TEXTS_PER_CALL = 256


class Encodes(Protocol):
    def encode(self, texts: list[str], /) -> object:
        """Return a matrix with a row for each text."""


EncoderLike: TypeAlias = str | os.PathLike[str] | Encodes


class Encoder:
    """An object with `encode`, or a sentence-transformers model that is loaded at first use."""

    def __init__(self, model: EncoderLike | None) -> None:
        is_name = isinstance(model, str | os.PathLike)
        if not (model is None or is_name or callable(getattr(model, "encode", None))):
            raise refuse("encoder", "None, a model's name or an object with `encode`", model)
        self.model = model
        #: The function from texts to embeddings. A name has none until its model is loaded.
        self.encode = None if is_name else getattr(model, "encode", None)

    def embeddings_of(
        self, documents: Documents | None, given: object, progress: bool | str
    ) -> tuple[Array, np.ndarray]:
        """Return what `read_embeddings` does, for the given embeddings or else the documents'."""
        if given is not None:
            matrix, usable = read_embeddings(given)
            if documents is not None and (count := count_documents(documents)) != len(matrix):
                raise ValueError(f"embeddings has {len(matrix):,} rows for {count:,} documents")
            return matrix, usable
        if self.model is None:
            raise ValueError("the model was fitted on embeddings and has no encoder: pass them")
        if not isinstance(documents, list):
            raise ValueError("the encoder takes strings, but X is numbers; use `embeddings=`")
        matrix, usable = read_embeddings(self._encode_all(documents, progress))
        # A model gives even a blank text a vector, in some arbitrary topic.
        return matrix, usable & [bool(text.strip()) for text in documents]

    def _encode_all(self, texts: list[str], progress: bool | str) -> Array:
        """Return a row for each text, where the model leaves it. Copies are encoded once."""
        self.encode = self.encode or _load(str(self.model))
        # Texts of like length need little padding. The longest go first, so that a model that has
        # too little memory for them fails at once.
        distinct = sorted(dict.fromkeys(texts), key=len, reverse=True)
        parts, hidden = [], None if progress == "auto" else not progress
        with tqdm(desc="encoding", total=len(distinct), unit=" texts", disable=hidden) as bar:
            for start in range(0, len(distinct), _TEXTS_PER_CALL):
                some = distinct[start : start + _TEXTS_PER_CALL]
                parts.append(read_embeddings(self.encode(some))[0])
                if len(parts[-1]) != len(some):
                    raise ValueError(f"encoder gave {len(parts[-1])} rows for {len(some)} texts")
                bar.update(len(some))
        places = {text: place for place, text in enumerate(distinct)}
        with _backends.device_of(parts[0]):
            joined = _backends.namespace(parts[0]).concatenate(parts)
            return joined[np.array([places[text] for text in texts])]


def _load(name: str) -> Callable[[list[str]], object]:
    """Return the `encode` of a model, which would show a bar for each call if logging is on."""
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError as error:
        raise ImportError(
            f'encoder={name!r} needs sentence-transformers: `pip install ".[embeddings]"`'
        ) from error
    return functools.partial(SentenceTransformer(name).encode, show_progress_bar=False)

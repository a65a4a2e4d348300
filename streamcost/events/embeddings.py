"""Sentence embeddings from a pretrained ONNX model, which is named on Hugging Face or lies in a folder."""

import functools
import hashlib
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from streamcost.errors import ConfigError, needing_extra
from streamcost.events.batch import Batch
from streamcost.events.extract import texts_of
from streamcost.events.features import Bag, Features, key_of
from streamcost.events.vectors import Vector, vector_bag

_TOKENS, _CHARACTERS = 128, 4_096
"""How much of a text is embedded. The time grows with it. Part of the state format."""
_NETWORKS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
"""Where a model may have its network, the quickest first."""
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class Embedder:
    """A text encoder with mean pooling. `digest` identifies it, wherever its files came from."""

    def __init__(self, name: str, tokenizer: Path, network: Path) -> None:
        import onnxruntime
        import tokenizers

        onnxruntime.disable_telemetry_events()
        self.name, content = name, network.read_bytes()
        self.digest = hashlib.sha256(content + tokenizer.read_bytes()).hexdigest()[:12]
        self.key = key_of(f"\0embedding {self.digest}")
        """The key of its vector among an event's. Part of the state format."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._tokenizer = tokenizers.Tokenizer.from_file(tokenizer).compile()
        self._truncation = tokenizers.Truncation(_TOKENS)
        self.embed("A model that cannot embed should fail now.")

    def added_to(self, events: Batch) -> Features:
        """The events' features, with one more vector for each that has text: that of its texts together."""
        texts = defaultdict[int, list[str]](list)
        for text in texts_of(events):
            texts[text.row].append(text.content)
        # A title comes first, since the end of a long body is not read.
        joined = {row: "\n".join(sorted(own, key=len)).strip() for row, own in texts.items()}
        vectors = [(row, self.key, self.embed(text)) for row, text in joined.items() if text]
        features = events.features
        return features._replace(vectors=Bag.side_by_side(features.vectors, vector_bag(len(events), vectors)))

    def embed(self, text: str) -> Vector:
        """A vector of unit length. Texts go one at a time, since quantisation lets a batch's interact."""
        readable = text[:_CHARACTERS].encode(errors="replace").decode()
        ids = np.array([self._tokenizer.encode(readable, padding=None, truncation=self._truncation).ids])
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        [states] = self._session.run(None, {name: inputs[name] for name in self._inputs})[0]
        mean = np.atleast_2d(states).mean(axis=0)
        return np.asarray(mean / np.linalg.norm(mean), np.float32)


@functools.cache
def load_embedder(name: str) -> Embedder:
    """Load the model in that folder, or else from Hugging Face's cache, downloading it the first time."""
    try:
        with needing_extra("embeddings", "model.embeddings"):
            return Embedder(name, _file_of(name, "tokenizer.json"), _file_of(name, *_NETWORKS))
    except ConfigError:
        raise
    except Exception as error:  # The libraries' errors have no common base.
        raise ConfigError(f"model.embeddings: cannot load {name!r}: {error}") from error


def _file_of(name: str, *choices: str) -> Path:
    """The first of these files that the model has."""
    if Path(name).is_dir():
        found = next((path for choice in choices if (path := Path(name, choice)).is_file()), None)
    elif _HUB_NAME.fullmatch(name):
        found = _from_hub(name, choices)
    else:
        raise ConfigError(f'model.embeddings: {name!r} is neither a folder nor a name such as "owner/model"')
    if found is None:
        raise ConfigError(f"model.embeddings: {name!r} has no {' or '.join(choices)}")
    return found


def _from_hub(name: str, choices: tuple[str, ...]) -> Path | None:
    import huggingface_hub as hub

    # The cache comes first, so that a restart needs no network and a new revision does not slip in.
    for choice in choices:
        if isinstance(cached := hub.try_to_load_from_cache(name, choice), str):
            return Path(cached)
    for choice in choices:
        with suppress(hub.errors.RemoteEntryNotFoundError):
            return Path(hub.hf_hub_download(name, choice))
    return None

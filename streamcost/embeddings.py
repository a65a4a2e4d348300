"""Sentence embeddings from a pretrained ONNX model, which is named on Hugging Face or lies in a folder."""

import functools
import hashlib
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streamcost.errors import ConfigError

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
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._tokenizer = tokenizers.Tokenizer.from_file(tokenizer).compile()
        self._truncation = tokenizers.Truncation(_TOKENS)
        self.embed("A model that cannot embed should fail now.")

    def embed(self, text: str) -> NDArray[np.float32]:
        """A vector of unit length. Texts go one at a time: in a batch, quantisation would let them interact."""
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
        return Embedder(name, _file_of(name, "tokenizer.json"), _file_of(name, *_NETWORKS))
    except ImportError as error:
        raise ConfigError(
            f"model.embeddings needs the module {error.name}: install streamcost[embeddings]"
        ) from error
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

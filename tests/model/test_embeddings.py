"""Embeddings from a real pretrained model, which is downloaded once."""

import shutil
import sys

import huggingface_hub
import pytest

from streamcost import Stream
from streamcost.config import load_config
from streamcost.errors import ConfigError

pytestmark = pytest.mark.slow

MODEL = "Xenova/all-MiniLM-L6-v2"
ANIMALS = [
    "dog",
    "cat",
    "horse",
    "sheep",
    "rabbit",
    "goat",
    "tiger",
    "mouse",
    "wolf",
    "zebra",
    "otter",
    "donkey",
]
TOOLS = ["hammer", "wrench", "drill", "chisel", "pliers", "shovel", "screwdriver", "spanner", "axe", "saw"]
TAUGHT = [
    {"id": f"{turn} {word}", "text": f"a {word}", "label": int(word in ANIMALS)}
    for turn in range(3)
    for pair in zip(ANIMALS, TOOLS, strict=False)
    for word in pair
]
UNSEEN = [{"text": f"a {word}"} for word in ("giraffe", "leopard", "puppy", "mallet", "crowbar", "hacksaw")]


def settings(model=MODEL):
    return {
        "event": {"text": ["text"]},
        "costs": {"false_negative": 1, "false_positive": 1},
        "model": {"embeddings": str(model)} if model else {},
    }


@pytest.fixture
def folder(tmp_path):
    for name in ("tokenizer.json", "onnx/model_quantized.onnx"):
        (copy := tmp_path / "encoder" / name).parent.mkdir(exist_ok=True, parents=True)
        shutil.copy(huggingface_hub.hf_hub_download(MODEL, name), copy)
    return tmp_path / "encoder"


def test_words_that_were_never_seen_are_judged_by_their_meaning():
    with Stream(settings()) as stream:
        stream.process(TAUGHT)
        predictions = stream.score(UNSEEN)
    assert [prediction["flag"] for prediction in predictions] == [True] * 3 + [False] * 3
    assert predictions[0]["reasons"][0]["text"] == "text: as a whole, it resembles earlier positives"


def test_the_texts_beside_it_change_no_prediction():
    odd = [{"text": text, "size": 1} for text in ("long " * 5_000, "", "[SEP] \x00 猫")]
    with Stream(settings()) as stream:
        stream.process(TAUGHT)
        assert stream.score(odd + UNSEEN) == [
            stream.score([event])[0] | {"id": n} for n, event in enumerate(odd + UNSEEN)
        ]


def test_a_state_takes_the_same_model_from_a_folder_and_refuses_another(folder, tmp_path):
    with Stream(settings(), tmp_path / "state") as stream:
        stream.process(TAUGHT)
        by_name = stream.score(UNSEEN)
    with Stream(settings(folder), tmp_path / "state") as stream:
        assert [p["probability"] for p in stream.score(UNSEEN)] == [p["probability"] for p in by_name]
    with Stream(settings(None), tmp_path / "state") as stream:
        stream.process([{"id": "plain", "text": "a dog", "label": 1}])

    other = shutil.copytree(folder, tmp_path / "other")
    tokenizer = other / "tokenizer.json"
    tokenizer.write_bytes(tokenizer.read_bytes().replace(b'"lowercase": true', b'"lowercase": false'))
    with pytest.raises(ConfigError, match=f"the state was learned with '{MODEL}'|learned with '.*encoder'"):
        Stream(settings(other), tmp_path / "state")


def test_a_folder_is_found_beside_the_config(folder, tmp_path):
    (tmp_path / "stream.toml").write_text('[event]\ntext = ["text"]\n[model]\nembeddings = "encoder"\n')
    assert load_config(tmp_path / "stream.toml").model.embeddings == str(folder)


def test_what_is_no_model_gets_a_message(folder, tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match="neither a folder nor a name"):
        Stream(settings(tmp_path / "missing"))
    with pytest.raises(ConfigError, match=r"has no tokenizer\.json"):
        Stream(settings(tmp_path))
    with pytest.raises(ConfigError, match=r"needs the fields to embed in event\.text"):
        Stream(settings() | {"event": {}})
    (folder / "onnx/model_quantized.onnx").write_text("cut short")
    with pytest.raises(ConfigError, match="cannot load"):
        Stream(settings(folder))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ConfigError, match=r"install streamcost\[embeddings\]"):
        Stream(settings(folder))

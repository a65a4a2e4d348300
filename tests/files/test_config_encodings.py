import pytest

from streamcost.config import load_config, parse_config
from streamcost.errors import ConfigError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Bé€é", "ÅÄÖ", "12,50€", "Prüfung"])
def test_a_short_config_is_not_misread(tmp_path, encoding, name):
    (path := tmp_path / "stream.toml").write_bytes(f'[event]\r\nlabel = "{name}"\r\n'.encode(encoding))
    assert load_config(path).event.label == name


def test_a_config_in_no_known_encoding_gets_a_message(tmp_path):
    (path := tmp_path / "stream.toml").write_bytes(b'event.label = "\x81\x8d"')
    with pytest.raises(ConfigError, match="not text in UTF-8, UTF-16 or Windows-1252"):
        load_config(path)


@pytest.mark.parametrize(
    ("text", "name"), [("seed =\xa01", "no-break space"), ("name = “a”", "quotation mark")]
)
def test_a_character_that_only_looks_right_is_named(text, name):
    with pytest.raises(ConfigError, match=name):
        parse_config(text)

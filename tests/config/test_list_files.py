"""The files of `[lists]`, as people and spreadsheets save them."""

import pytest

from streamcost.config import parse_config
from streamcost.errors import ConfigError


@pytest.fixture
def values(tmp_path):
    def values(text, name="blocked.csv"):
        (tmp_path / name).write_text(text, "utf-8")
        return parse_config(f'lists.blocked = "{name}"', tmp_path).lists["blocked"].values

    return values


@pytest.mark.parametrize("line", ["48213", "48213,", "48213;;", '"48,213"', "48213.0", "４８２１３"])
def test_a_spreadsheets_column_gives_its_codes(values, line):
    assert "48213" in values(f"{line}\r\n{line}\r\n")


def test_a_comma_within_a_value_is_no_second_column(values):
    assert values('Doe, J\n"Roe,K"\n"Poe,L"\n') == {"doe, j", "roe,k", "poe,l"}
    assert values("52.1,4.3\n48.8,2.3\n", "places.txt") == {"52.1,4.3", "48.8,2.3"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "is empty"), ("card;since\n48213;May\n", "several columns"), ('["48213"]', "one value a line")],
)
def test_a_file_that_would_match_nothing_is_refused(values, text, cause):
    with pytest.raises(ConfigError, match=rf"blocked\.csv .*{cause}"):
        values(text)


def test_a_blank_line_is_a_list_without_values(values):
    assert values("\n") == set()

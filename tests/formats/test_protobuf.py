import base64
import json

import pytest
from google.protobuf.json_format import ParseDict

from streamcost.config.settings import LimitSettings
from streamcost.events.parse import BadRecord
from streamcost.schemas.protobuf import ProtobufReader
from streamcost.schemas.protobuf_files import compile_schema
from tests.support.schemas import message_class

IMPORTS = {"shop/card.proto": 'syntax = "proto3"; package shop; message Card { string bin = 1; }'}
SCHEMA = f"""
syntax = "proto3";
package bank;
import "confluent/meta.proto";
import "confluent/type/decimal.proto";
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "google/type/date.proto";
import "google/type/decimal.proto";
import "google/type/money.proto";
import "shop/card.proto";

message Payment {{
  enum Channel {{ WEB = 0; SHOP = 1; }}
  int64 big_id = 1;
  float rate = 2;
  bool is_new = 3;
  string country = 4;
  Channel channel = 5;
  repeated Channel earlier = 6;
  map<int32, float> scores = 7;
  optional int32 label = 8;
  oneof means {{ shop.Card card = 9; string iban = 10; }}
  google.protobuf.Timestamp time = 11;
  google.protobuf.Duration age = 12;
  google.protobuf.Int64Value visits = 13;
  google.protobuf.Struct extra = 14;
  confluent.type.Decimal amount = 15 [(confluent.field_meta) = {{ params: [{{key: "scale", value: "2"}}] }}];
  google.type.Decimal fee = 16;
  google.type.Money price = 17;
  google.type.Date born = 18;
  message Refund {{ int32 cents = 1; }}
}}
message Link {{ Link next = 1; repeated Wordy many = 2; }}
message Wordy {{ bool {"n" * 2_000} = 1; }}
"""
ZEROS = {
    "big_id": 0,
    "rate": 0,
    "is_new": False,
    "country": "",
    "channel": "WEB",
    "earlier": [],
    "scores": {},
}
SECOND_MESSAGE = b"\2\2"


@pytest.fixture(scope="module")
def reader():
    return ProtobufReader(SCHEMA, IMPORTS, LimitSettings())


@pytest.fixture(scope="module")
def payment():
    return message_class(SCHEMA, "bank.Payment", IMPORTS)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({}, {}),
        ({"big_id": str(2**63 - 1)}, {"big_id": 2**63 - 1}),
        ({"rate": 12.34, "channel": "SHOP", "earlier": ["SHOP", 7], "scores": {"3": 0.1}}, None),
        ({"label": 0, "visits": 0, "iban": ""}, None),
        ({"card": {"bin": "4000"}, "extra": {"a": [1.5, None, {"b": "c"}]}}, None),
        ({"time": "2026-01-05T09:28:01.250000Z", "born": {"year": 1990, "month": 2, "day": 3}},
         {"time": "2026-01-05T09:28:01.250000Z", "born": "1990-02-03"}),
        ({"age": "90.5s", "fee": {"value": "-1.25"}}, {"age": 90.5, "fee": -1.25}),
        ({"amount": {"value": base64.b64encode(b"\x34\x61").decode(), "scale": 2}}, {"amount": 134.09}),
        ({"amount": {"value": "AQ==", "scale": -(2**31)}}, {"amount": None}),
        ({"price": {"currency_code": "EUR", "units": 134, "nanos": 90_000_000}},
         {"price": {"currency_code": "EUR", "amount": 134.09}}),
    ],
)  # fmt: skip
def test_zeros_are_kept_unset_fields_left_out_and_values_are_as_in_json(reader, payment, written, expected):
    payload = b"\0" + ParseDict(written, payment()).SerializeToString()
    assert json.loads(reader.to_json(payload)) == ZEROS | (written if expected is None else expected)


@pytest.mark.parametrize("indexes", [b"\4\0\2", b"\4\0\0"], ids=["counting the map", "not counting it"])
def test_message_indexes_lead_to_a_nested_type(reader, indexes):
    assert reader.to_json(indexes + b"\x08\x07") == b'{"cents":7}'


def test_a_compiled_schema_is_read_like_its_text():
    file, _ = compile_schema(IMPORTS["shop/card.proto"], {})
    reader = ProtobufReader(base64.b64encode(file.SerializeToString()).decode(), {}, LimitSettings())
    assert reader.to_json(b"\0\n\x0242") == b'{"bin":"42"}'


def chain(depth):
    payload = b""
    for _ in range(depth - 1):
        payload = b"\n" + bytes([len(payload) & 0x7F | 0x80, len(payload) >> 7]) + payload
    return SECOND_MESSAGE + payload


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"", "bad_protobuf"),
        (b"\2\x10", "bad_protobuf"),
        (b"\2\1", "bad_protobuf"),
        (b"\xfe\xff\xff\xff\x07", "bad_protobuf"),
        (b"\0\x32\xff\xff\xff\xff\x07", "bad_protobuf"),
        (b"\0\x22\x01\xff", "bad_protobuf"),
        (chain(33), "too_deep"),
        (chain(3_000), "too_deep"),
        (SECOND_MESSAGE + b"\x12\0" * 10_000, "too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_and_leaves_the_reader_sound(reader, payload, reason):
    with pytest.raises(BadRecord) as refusal:
        reader.to_json(payload)
    assert refusal.value.reason == reason
    assert reader.to_json(chain(32))


@pytest.mark.parametrize("schema", ["message {", 'syntax = "proto3"; import "nowhere.proto";'])
def test_an_invalid_schema_is_named_as_such(schema):
    with pytest.raises(BadRecord, match="not a valid Protobuf schema"):
        ProtobufReader(schema, {}, LimitSettings())

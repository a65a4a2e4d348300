"""`init` finds labels that come later: in more rows of the same file, or in a file of their own."""

import datetime

import pytest

from tests.support.exports import decoded, orders, save

ORDERS = list(orders())
FRAUDS = [order for order in ORDERS if order.is_fraud]
REFUNDS = ORDERS[5::20]
DAY = 86_400


def epoch(time):
    return time.replace(tzinfo=datetime.UTC).timestamp()


def in_time_order(first, report, refund=None):
    rows = [(order.time, first(order)) for order in ORDERS]
    rows += [(order.reported, report(order)) for order in FRAUDS]
    rows += [(order.reported, refund(order)) for order in REFUNDS if refund]
    return [row for _, row in sorted(rows, key=lambda pair: pair[0])]


def booking(kind, *, late=True):
    return lambda order: {
        "Psp Reference": 8_800_000_000_000_001 + 7 * order.number,
        "Booking Date": order.reported if late else order.time,
        "Main Amount": order.amount,
        "Record Type": kind,
    }


def pointing_back(kind):
    return lambda order: {
        "Transaction ID": f"{kind}{order.number}",
        "Date": order.time if kind == "Payment" else order.reported,
        "Gross": order.amount,
        "Type": kind,
        "Reference Txn ID": "" if kind == "Payment" else f"Payment{order.number}",
    }


def change(op, **after):
    def record(order):
        row = {"id": order.number, "created_at": int(epoch(order.time) * 1e6), "amount": order.amount}
        when = int(epoch(order.time if op == "c" else order.reported) * 1e3)
        before = None if op == "c" else row
        return {"before": before, "after": row | after, "source": {"lsn": when}, "op": op, "ts_ms": when}

    return record


def cloud_event(kind):
    def record(order):
        is_payment = kind == "payment.created"
        data = (
            {"id": f"p{order.number}", "amount": order.amount}
            if is_payment
            else {"payment": f"p{order.number}"}
        )
        time = order.time if is_payment else order.reported
        return {"specversion": "1.0", "id": f"{kind}{order.number}", "type": kind, "time": time, "data": data}

    return record


def rewritten(label, *, late=True):
    return lambda order: {
        "id": order.number,
        "time": order.time,
        "updated": order.reported if late else order.time,
        "amount": order.amount,
        "is_fraud": label,
    }


CHANGES = in_time_order(change("c", is_fraud=False), change("u", is_fraud=True), change("u", is_fraud=False))
LAYOUTS = {
    "bookings.csv": in_time_order(booking("Settled", late=False), booking("Chargeback"), booking("Refunded")),
    "newest-first.csv": in_time_order(booking("Settled", late=False), booking("Chargeback"))[::-1],
    "stages.csv": [
        row
        for first in in_time_order(booking("Authorised", late=False), booking("SecondChargeback"))
        for row in [first, first | {"Record Type": "Settled"}][: 1 + (first["Record Type"] == "Authorised")]
    ],
    "references.csv": in_time_order(*map(pointing_back, ("Payment", "Chargeback", "Refund"))),
    "rewritten.parquet": in_time_order(rewritten(0, late=False), rewritten(1)),
    "debezium.jsonl": CHANGES,
    "statuses.jsonl": in_time_order(
        change("c", status="paid"), change("u", status="chargeback"), change("u", status="refunded")
    ),
    "connect.jsonl": [{"schema": {"type": "struct", "fields": []}, "payload": row} for row in CHANGES],
    "unwrapped.jsonl": [row["after"] | {"__op": row["op"], "__ts_ms": row["ts_ms"]} for row in CHANGES],
    "cloudevents.jsonl": in_time_order(
        *map(cloud_event, ("payment.created", "dispute.created", "payment.refunded"))
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_later_rows_become_late_labels(init, tmp_path, name):
    config = init(path := save(tmp_path / name, LAYOUTS[name])).config
    batch = decoded(config, path)
    events = dict(zip(batch.keys[batch.scorable], batch.own_times[batch.scorable], strict=True))
    labels = batch.where(batch.labels >= 0)
    assert (len(events), batch.scorable.sum(), any(batch.faults)) == (len(ORDERS), len(ORDERS), False)
    assert (labels.labels.tolist(), labels.scorable.any()) == ([1] * len(FRAUDS), False)
    assert {time - events[key] for key, time in zip(labels.keys, labels.own_times, strict=True)} == {3 * DAY}
    assert (config.labels.silence, str(config.labels.wait)) == ("negative", "4d")
    layout = batch.blocks[batch.scorable][0].layout
    assert not {"is_fraud", "lsn", "ts_ms"} & {layout.names[place].split(".")[-1] for place in layout.keys}


@pytest.mark.parametrize("name", ["newest-first.csv", "connect.jsonl"])
def test_a_mixed_file_replays_without_a_warning(init, replay, tmp_path, name):
    summary, _ = replay(init(path := save(tmp_path / name, LAYOUTS[name])).text, path)
    assert (summary["events"], summary["report_delays"]["reports"]) == (len(ORDERS), len(FRAUDS))
    assert summary["warnings"] == []


def test_a_label_column_gives_way_to_a_file_of_labels(init, replay, tmp_path):
    rows = ({"id": o.number, "time": o.time, "amount": o.amount, "label": o.is_fraud} for o in ORDERS)
    labels = save(tmp_path / "labels.csv", ({"id": o.number, "time": o.reported} for o in FRAUDS))
    text, config, _ = init(events := save(tmp_path / "events.csv", rows), "--labels", labels)
    assert (config.event.outcome, replay(text, events, "--labels", labels)[0]["warnings"]) == (("label",), [])


def test_refusals_are_events_and_refunds_are_not(init, tmp_path):
    rows = in_time_order(booking("Settled", late=False), booking("Chargeback"), booking("Refunded"))
    rows += [booking("Refused")(order._replace(number=1_000 + order.number)) for order in REFUNDS]
    where = init(save(tmp_path / "export.csv", rows)).config.event.where
    assert where.text == '`Record Type` in ["Settled", "Refused"]'


def test_verdicts_for_both_classes_make_silence_mean_nothing(init, tmp_path):
    rows = in_time_order(change("c", is_fraud=None), change("u", is_fraud=True), change("u", is_fraud=False))
    config = init(path := save(tmp_path / "export.jsonl", rows)).config
    labels = decoded(config, path).labels.tolist()
    assert (config.labels.silence, labels.count(1), labels.count(0)) == ("drop", len(FRAUDS), len(REFUNDS))


def test_a_table_with_one_row_a_payment_is_not_split(init, tmp_path):
    rows = (
        {
            "id": order.number,
            "order_id": order.number + 1,
            "customer_id": order.number % 100,
            "type": "ab"[order.number % 2],
            "status": "chargeback" if order.is_fraud else "paid",
        }
        for order in ORDERS
    )
    config = init(save(tmp_path / "export.csv", rows)).config
    assert (config.event.where, config.labels.sources, config.event.label) == (None, (), "status")


@pytest.fixture
def events(tmp_path):
    rows = ({"id": o.number, "time": o.time, "card": f"c{o.number % 17}", "amount": o.amount} for o in ORDERS)
    return save(tmp_path / "payments.parquet", rows)


def test_a_file_of_labels_gives_the_join_the_wait_and_silence(init, replay, events, tmp_path):
    rows = (
        {
            "id": count,
            "payment": order.number,
            "paid": order.time,
            "opened": f"{order.reported:%d/%m/%Y %H:%M}",
            "evidence_due": order.time + datetime.timedelta(days=40),
            "status": ["won", "lost"][count % 2],
        }
        for count, order in enumerate(FRAUDS)
    )
    text, config, warnings = init(events, "--labels", labels := save(tmp_path / "chargebacks.csv", rows))
    (source,) = config.labels.sources
    assert (source.topic, source.id, source.time, source.value) == ("chargebacks", "payment", "opened", 1)
    assert (str(config.labels.wait), config.labels.silence, config.history.keys) == (
        "4d",
        "negative",
        ("card",),
    )
    summary, _ = replay(text, events, "--labels", labels)
    assert (summary["report_delays"]["reports"], summary["warnings"], warnings) == (len(FRAUDS), [], "")


@pytest.mark.parametrize(
    ("verdict", "silence", "negatives"),
    [
        (lambda order: {"is_fraud": int(order.is_fraud)}, "drop", len(ORDERS) - len(FRAUDS)),
        (
            lambda order: {"verdict": "fraud" if order.is_fraud else "genuine"},
            "drop",
            len(ORDERS) - len(FRAUDS),
        ),
        (lambda order: {"reason": "fraudulent" if order.is_fraud else "not_received"}, "negative", 0),
    ],
    ids=["numbers", "words", "reasons"],
)
def test_what_the_labels_say_is_read(init, events, tmp_path, verdict, silence, negatives):
    rows = ({"id": order.number, "time": order.reported, **verdict(order)} for order in ORDERS)
    config = init(events, "--labels", path := save(tmp_path / "reviews.csv", rows)).config
    labels = decoded(config, path, config.labels.sources[0]).labels.tolist()
    assert (config.labels.silence, labels.count(1), labels.count(0)) == (silence, len(FRAUDS), negatives)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        (
            lambda order: {"payment": f"x{order.number}", "time": order.reported},
            "no column of labels.csv holds",
        ),
        (lambda order: {"payment": order.number * 9, "time": order.reported}, "fields to join"),
        (lambda order: {"payment": order.number}, "check labels.wait"),
    ],
)
def test_doubts_about_a_file_of_labels_are_told(init, events, tmp_path, row, words):
    assert words in init(events, "--labels", save(tmp_path / "labels.csv", map(row, FRAUDS))).warnings

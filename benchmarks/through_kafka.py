"""`streamcost run` on the card payments through Apache Kafka, beside a loop that only moves them.

Rates are in CPU time, start-up and trainer included. Latency runs from a producer's send to a
consumer's receipt.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow.parquet
from confluent_kafka import TopicPartition

from benchmarks.processes import peak_megabytes
from tests.support.daemon import COMMAND, ONE_THREAD, write_config
from tests.support.payments import COSTS
from tests.support.waiting import eventually

CLIENTS = ("kafka-python", "confluent")
EVENTS_PER_SECOND = 1_000

# They have the daemon's client settings, so that the difference is the daemon's own work.
BARE_LOOPS = {}
BARE_LOOPS["bare kafka-python"] = """
import json, sys
from kafka import KafkaConsumer, KafkaProducer
brokers, events, predictions = sys.argv[1:]
shared = dict(bootstrap_servers=brokers, metrics_enabled=False)
producer = KafkaProducer(batch_size=131_072, **shared)
consumer = KafkaConsumer(events, auto_offset_reset="earliest", **shared)
while True:
    for messages in consumer.poll(100, 1000).values():
        for message in messages:
            event = json.loads(message.value)
            answer = json.dumps({"id": event["id"], "flag": False, "probability": 0.0})
            producer.send(predictions, answer.encode(), str(event["id"]).encode())
"""
BARE_LOOPS["bare confluent"] = """
import json, sys
from confluent_kafka import Consumer, Producer, TopicPartition
brokers, events, predictions = sys.argv[1:]
producer = Producer({"bootstrap.servers": brokers, "enable.idempotence": True})
consumer = Consumer({"bootstrap.servers": brokers, "group.id": "bare", "enable.auto.commit": False})
consumer.assign([TopicPartition(events, 0, 0)])
while True:
    for message in consumer.consume(1000, 0) or consumer.consume(1, 0.1):
        event = json.loads(message.value())
        answer = json.dumps({"id": event["id"], "flag": False, "probability": 0.0})
        producer.produce(predictions, answer.encode(), str(event["id"]).encode())
    producer.poll(0)
"""
CONTENDERS = (*BARE_LOOPS, *CLIENTS)


def read_events(path):
    """Numbered from 0, so that a prediction's key says which event it answers."""
    rows = pyarrow.parquet.read_table(path).to_pylist()
    return [row | {"id": number} for number, row in enumerate(rows)]


@contextmanager
def running(contender, kafka, **settings):
    with tempfile.TemporaryDirectory() as folder:
        if contender in BARE_LOOPS:
            command = [sys.executable, "-c", BARE_LOOPS[contender]]
            command += kafka["brokers"], kafka["events"], kafka["predictions"]
        else:
            settings |= {"kafka": kafka | {"client": contender}, "costs": COSTS, "state": {}}
            command = [*COMMAND, "run", write_config(Path(folder), **settings)]
        with subprocess.Popen(command, env=os.environ | ONE_THREAD, stderr=subprocess.DEVNULL) as process:
            try:
                yield process
            finally:
                process.kill()


def cpu_seconds_at_exit(process):
    process.send_signal(signal.SIGTERM)
    usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def throughput(broker, contender, topic):
    """CPU seconds and peak megabytes, for a backlog in that topic."""
    kafka, [count] = broker.kafka_section(events=topic), broker.ends(topic)
    with running(contender, kafka) as process:
        eventually(lambda: broker.ends(kafka["predictions"]) == [count], timeout=600, every=0.3)
        memory = peak_megabytes(process)
        return cpu_seconds_at_exit(process), memory


def latencies(broker, contender, events, **settings):
    """In milliseconds, from a cold model."""
    kafka, producer = broker.kafka_section(), broker.producer()
    sent, received = np.zeros(len(events)), np.zeros(len(events))

    def send():
        began = time.perf_counter()
        for number, event in enumerate(events[1:], 1):
            time.sleep(max(0, began + number / EVENTS_PER_SECOND - time.perf_counter()))
            sent[number] = time.perf_counter()
            producer.produce(kafka["events"], json.dumps(event))
            producer.poll(0)
        producer.flush()

    with running(contender, kafka, **settings), broker.consumer() as consumer:
        consumer.assign([TopicPartition(kafka["predictions"], 0, 0)])
        broker.write(kafka["events"], events[:1])
        eventually(lambda: consumer.poll(1))
        threading.Thread(target=send).start()
        for _ in events[1:]:
            message = consumer.poll(60)
            received[int(message.key())] = time.perf_counter()
    return (received - sent)[1:] * 1000

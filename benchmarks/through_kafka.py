"""`streamcost run` on the card payments through a broker, beside a loop that only moves them.

Rates are in CPU time, start-up included. Latency runs from a producer's send to a consumer's receipt.
The broker is librdkafka's mock cluster, which leaves a small machine's cores to the process that is measured.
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

from tests.support.brokers import faulty_broker
from tests.support.daemon import COMMAND, ONE_THREAD, write_config
from tests.support.payments import COSTS
from tests.support.waiting import eventually

CONTENDERS = ("bare loop", "kafka-python", "confluent")
EVENTS_PER_SECOND = 1_000

# It has the daemon's client settings, so that the difference is the daemon's own work.
BARE_LOOP = """
import json, sys
from kafka import KafkaConsumer, KafkaProducer
brokers, events, predictions = sys.argv[1:]
shared = dict(bootstrap_servers=brokers, metrics_enabled=False, api_version=(2, 3))
producer = KafkaProducer(batch_size=131_072, **shared)
consumer = KafkaConsumer(events, auto_offset_reset="earliest", fetch_max_wait_ms=10, **shared)
while True:
    for messages in consumer.poll(100, 1000).values():
        for message in messages:
            event = json.loads(message.value)
            answer = json.dumps({"id": event["id"], "flag": False, "probability": 0.0})
            producer.send(predictions, answer.encode(), str(event["id"]).encode())
"""


def read_events(path):
    """Numbered from 0, so that a prediction's key says which event it answers."""
    rows = pyarrow.parquet.read_table(path).to_pylist()
    return [row | {"id": number} for number, row in enumerate(rows)]


@contextmanager
def running(contender, kafka):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", BARE_LOOP, kafka["brokers"], kafka["events"], kafka["predictions"]]
        if contender != "bare loop":
            config = write_config(Path(folder), kafka=kafka | {"client": contender}, costs=COSTS, state={})
            command = [*COMMAND, "run", config]
        with subprocess.Popen(command, env=os.environ | ONE_THREAD, stderr=subprocess.DEVNULL) as process:
            try:
                yield process
            finally:
                process.kill()


def peak_megabytes(process):
    """Not from rusage, which would count this process's memory at the fork."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def cpu_seconds_at_exit(process):
    process.send_signal(signal.SIGTERM)
    usage = os.wait4(process.pid, 0)[2]
    return usage.ru_utime + usage.ru_stime


def throughput(contender, events):
    """CPU seconds and peak megabytes."""
    with faulty_broker() as broker, running(contender, kafka := broker.kafka_section()) as process:
        broker.stream(kafka, events)
        memory = peak_megabytes(process)
        return cpu_seconds_at_exit(process), memory


def latencies(contender, events):
    """In milliseconds, from a cold model."""
    with faulty_broker() as broker:
        return _latencies(broker, contender, events)


def _latencies(broker, contender, events):
    # The mock cluster gives one batch to a fetch, so nobody could keep up with a batch for each event.
    kafka, producer = broker.kafka_section(), broker.producer(**{"linger.ms": 10})
    sent, received = np.zeros(len(events)), np.zeros(len(events))

    def send():
        began = time.perf_counter()
        for number, event in enumerate(events[1:], 1):
            time.sleep(max(0, began + number / EVENTS_PER_SECOND - time.perf_counter()))
            sent[number] = time.perf_counter()
            producer.produce(kafka["events"], json.dumps(event))
            producer.poll(0)
        producer.flush()

    with running(contender, kafka), broker.consumer() as consumer:
        consumer.assign([TopicPartition(kafka["predictions"], 0, 0)])
        broker.write(kafka["events"], events[:1])
        eventually(lambda: consumer.poll(1))
        threading.Thread(target=send).start()
        for _ in events[1:]:
            message = consumer.poll(60)
            received[int(message.key())] = time.perf_counter()
    return (received - sent)[1:] * 1000

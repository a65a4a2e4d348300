"""Runs librdkafka's mock cluster as a process of its own, so that a test's threads cannot starve it.

It prints its address. Each line of input is then a JSON list, a method of Cluster and its arguments,
and is answered with a line once done.
"""

import ctypes
import json
import sys

from confluent_kafka import cimpl

NODE = 1


class Cluster:
    def __init__(self):
        self.library = library = ctypes.CDLL(cimpl.__file__)
        for constructor in ("conf_new", "new", "mock_cluster_new"):
            getattr(library, f"rd_kafka_{constructor}").restype = ctypes.c_void_p
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p

        complaint = (ctypes.create_string_buffer(256), ctypes.c_size_t(256))
        settings = ctypes.c_void_p(library.rd_kafka_conf_new())
        library.rd_kafka_conf_set(settings, b"log_level", b"0", *complaint)
        owner = ctypes.c_void_p(library.rd_kafka_new(0, settings, *complaint))
        self.handle = ctypes.c_void_p(library.rd_kafka_mock_cluster_new(owner, 1))
        self.address = library.rd_kafka_mock_cluster_bootstraps(self.handle).decode()

    def create(self, topic, partitions):
        assert not self.library.rd_kafka_mock_topic_create(self.handle, topic.encode(), partitions, 1)

    def advertise(self, port):
        self.library.rd_kafka_mock_broker_set_host_port(self.handle, NODE, b"127.0.0.1", port)

    def down(self):
        assert not self.library.rd_kafka_mock_broker_set_down(self.handle, NODE)

    def up(self):
        assert not self.library.rd_kafka_mock_broker_set_up(self.handle, NODE)

    def fail(self, api_key, codes):
        errors = (ctypes.c_int32 * len(codes))(*codes)
        push = self.library.rd_kafka_mock_push_request_errors_array
        push(self.handle, ctypes.c_int16(api_key), ctypes.c_size_t(len(codes)), errors)

    def heal(self, api_key):
        self.library.rd_kafka_mock_clear_request_errors(self.handle, ctypes.c_int16(api_key))


if __name__ == "__main__":
    cluster = Cluster()
    print(cluster.address, flush=True)
    for method, *arguments in map(json.loads, sys.stdin):
        getattr(cluster, method)(*arguments)
        print("done", flush=True)

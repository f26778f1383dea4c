"""Each job here would run for many seconds and then fail on its last chunk, unless it stops."""

import signal
import threading

import numpy as np
import pytest

from motionpiece import _native
from motionpiece.cells import train
from motionpiece.cells.shards import thread_pool


def assert_stops(job):
    alarm = threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as stop:
            alarm.start()
            job()
    finally:
        alarm.cancel()
        signal.signal(signal.SIGINT, before)
    assert stop.value.__context__ is None  # Otherwise the last chunk's error came first.


@pytest.fixture(scope="module")
def slow():
    """A codec, and cells that it is slow to encode: each holds a long run of one atom."""
    cells = np.ones((40_000, 1024, 1), np.int32)
    codec = train(cells[:2], [2], [0], 40)
    cells[-1] = 7
    return codec, cells


@pytest.mark.parametrize("threads", [1, 3])
def test_encoding_stops_and_the_codec_still_works(slow, threads):
    codec, cells = slow
    rows = codec.encode(cells[:2])
    assert_stops(lambda: codec.encode_flat(cells, threads=threads))
    assert codec.encode(cells[:2]) == rows


def test_a_pool_passes_the_interrupt_on_to_its_threads(slow):
    codec, cells = slow
    futures = []

    def job():
        with thread_pool(2) as pool:
            futures.extend(pool.submit(codec.encode_flat, cells) for _ in range(3))
            futures[0].result()

    assert_stops(job)
    assert [type(future.exception()) for future in futures] == [KeyboardInterrupt] * 3


def test_a_census_stops():
    shard = _native.Shard(_native.Layout([2] * 1000, [0] * 1000), 2000, 8)
    shard.add_cells(np.ones((40, 64, 1000), np.int32), 0)
    reports = []
    # `extend` would keep the report of a census that ended, since no Python runs in between.
    assert_stops(lambda: reports.extend(map(shard.census, [8], [0], [2000])))
    assert not reports

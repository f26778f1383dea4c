"""A real S3 server on loopback. Import the `s3_url` fixture into a test module to use it."""

from __future__ import annotations

import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest

from tests.flaky_store import FlakyStore

_SETTINGS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_REGION": "us-east-1",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_PROXY": "127.0.0.1,localhost",
    "no_proxy": "127.0.0.1,localhost",
}


@contextmanager
def s3_bucket(monkeypatch: pytest.MonkeyPatch, host: str = "127.0.0.1") -> Iterator[str]:
    """The URI of a new, empty bucket, such as s3://bucket-1a2b. Append "/name" to it.

    Endpoint, region and keys are all in the environment, so that neither this process nor those
    it starts from here on ask instance metadata or AWS for any of them.
    """
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in _SETTINGS.items():
        monkeypatch.setenv(name, value)

    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(ip_address=host, port=0, verbose=False)
    server.start()
    try:
        endpoint = f"http://{host}:{server.get_host_and_port()[1]}"
        use_endpoint(monkeypatch, endpoint)
        bucket = f"bucket-{uuid.uuid4().hex[:8]}"
        connection = HTTPConnection(*server.get_host_and_port())
        with closing(connection):
            connection.request("PUT", f"/{bucket}")
            assert connection.getresponse().status == 200
        yield f"s3://{bucket}"
    finally:
        server.stop()


def use_endpoint(monkeypatch: pytest.MonkeyPatch, endpoint: str) -> None:
    """pyarrow asks AWS for a bucket's region unless it has an endpoint or the URI names one."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", endpoint)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)


@contextmanager
def behind_a_flaky_proxy(monkeypatch: pytest.MonkeyPatch) -> Iterator[FlakyStore]:
    with closing(FlakyStore(int(os.environ["AWS_ENDPOINT_URL"].rpartition(":")[2]))) as store:
        use_endpoint(monkeypatch, store.url)
        yield store


@pytest.fixture
def s3_url(monkeypatch: pytest.MonkeyPatch) -> Iterator[str]:
    with s3_bucket(monkeypatch) as url:
        yield url

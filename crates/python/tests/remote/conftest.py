"""These tests need the server and the network namespace of `.ci/minio`."""

import os
import socket
import uuid

import pytest
from store import Bucket, Proxy


@pytest.fixture(scope="session", autouse=True)
def is_cut_off():
    assert [name for _, name in socket.if_nameindex() if name.startswith(("e", "w"))] == []
    assert "SIFTLOAD_TEST_BUCKET" in os.environ, "run these under .ci/minio"


@pytest.fixture
def bucket():
    return Bucket(f"b{uuid.uuid4().hex[:12]}")


@pytest.fixture
def proxy():
    with Proxy() as proxy:
        yield proxy

import threading

import pytest
from harness import avoid_midnight
from mock_model import MockModel


@pytest.fixture(autouse=True)
def one_day():
    avoid_midnight()


@pytest.fixture
def model():
    with MockModel() as server:
        threading.Thread(target=server.serve_forever).start()
        yield server
        server.shutdown()

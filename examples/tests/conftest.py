import pytest
from harness import avoid_midnight
from mock_model import serving


@pytest.fixture(autouse=True)
def one_day():
    avoid_midnight()


@pytest.fixture
def model():
    with serving() as model:
        yield model

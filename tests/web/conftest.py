import pytest
from serving import serve


@pytest.fixture
def server(dataset):
    with serve(dataset) as running:
        yield running

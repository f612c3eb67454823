import pytest

import conv_ops as co
from conv_ops._cpu import isa


@pytest.fixture(autouse=True)
def _restore_settings():
    active, threads = isa.active(), co.get_num_threads()
    yield
    isa.select(active)
    co.set_num_threads(threads)

"""The conformance suite that any backend can be run through.

>>> check_backend("reference", count=20, functions=["max_pool"]).declined
0
"""

from ._case import Case, Indices, Sample
from ._check import Report, check_backend, check_case
from ._generate import CONVOLUTIONS, FUNCTIONS, cases
from ._known import known_cases
from ._values import DTYPES

__all__ = [
    "CONVOLUTIONS",
    "DTYPES",
    "FUNCTIONS",
    "Case",
    "Indices",
    "Report",
    "Sample",
    "cases",
    "check_backend",
    "check_case",
    "known_cases",
]

# ruff: noqa: F403
from .._errors import *
from .._options import *
from .._process import *
from .._providers import *
from .._session import *
from .._values import *

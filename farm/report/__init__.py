"""A run as one HTML file that needs no network."""

import sys
from types import ModuleType

from farm.report.api import report
from farm.report.page import write_report

__all__ = ["write_report"]


# Once imported, this package is what `farm.report` names. The twin of the command must still work.
class _Callable(ModuleType):
    __call__ = staticmethod(report)


sys.modules[__name__].__class__ = _Callable

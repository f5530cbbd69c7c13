"""Every command, as a frozen request and a function from it to a typed result.

``workflows.fit(FitRequest(...), progress)`` gives a ``FitResult``. Requests and results hold only what JSON can carry,
so that a worker can take the one and send back the other. Making a request never imports torch.
"""

from motionmodel.lazy import exports

__getattr__, __dir__, __all__ = exports(__file__)

class Error(RuntimeError):
    """A stage has failed."""


class Refusal(Error, ValueError):
    """The graph, an argument or the data is at fault. The message says where, and what to do."""

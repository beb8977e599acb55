"""The exceptions that all users of the harness handle."""


class Failure(AssertionError):
    """A test has failed, or a measurement could not be made. The message says why."""


class WaitTimeout(Failure, TimeoutError):
    """Something did not happen in the time that was allowed for it."""

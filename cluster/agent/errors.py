"""The one exception that travels from a host to the user as a message."""


class AgentError(Exception):
    """What happened, what to do, and evidence. The controller adds the host's name."""

    def __init__(self, what: str, fix: str = "", detail: str = "") -> None:
        super().__init__(what)
        self.what, self.fix, self.detail = what, fix, detail

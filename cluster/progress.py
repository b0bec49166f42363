"""How long work tells the user what it is doing, without knowing about terminals."""

from cluster.errors import Problem


class Progress:
    """Reports nothing. The command line passes a subclass that draws."""

    def working(self, text: str, fraction: float | None = None) -> None:
        """Say what is happening now. Call it as often as there is news."""

    def done(self, text: str) -> None:
        """Leave a line about something that is finished."""

    def warn(self, problem: Problem) -> None:
        """Leave a warning."""

    def confirm(self, question: str) -> bool:
        """Ask a person, if there is one. The answer is no otherwise."""
        return False

    def ask_secret(self, prompt: str) -> str | None:
        """Ask a person, if there is one, without showing what is typed."""
        return None

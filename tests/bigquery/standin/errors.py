"""The ways in which the service says no."""


class Refusal(Exception):
    """A REST error: the HTTP status, BigQuery's reason and a message."""

    def __init__(self, status, reason, message):
        super().__init__(message)
        self.status = status
        self.reason = reason

    def body(self):
        detail = {"domain": "global", "reason": self.reason, "message": str(self)}
        return {"error": {"code": self.status, "message": str(self), "errors": [detail]}}


def invalid(message):
    return Refusal(400, "invalid", message)


def invalid_query(message):
    return Refusal(400, "invalidQuery", message)


def not_found(what):
    return Refusal(404, "notFound", f"Not found: {what}")


def duplicate(what):
    return Refusal(409, "duplicate", f"Already Exists: {what}")


def only_keys(body, known, what):
    """Refuses settings that the stand-in would otherwise ignore."""
    unknown = sorted(set(body) - set(known))
    if unknown:
        raise invalid(f"The stand-in does not know {unknown} in {what}")

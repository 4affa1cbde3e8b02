"""The ways in which the service says no."""


class Refusal(Exception):
    """A REST error: the HTTP status, BigQuery's reason, a message, and any ErrorInfo's reason."""

    def __init__(self, status, reason, message, info=None):
        super().__init__(message)
        self.status, self.reason, self.info = status, reason, info

    def body(self):
        detail = {"domain": "global", "reason": self.reason, "message": str(self)}
        error = {"code": self.status, "message": str(self), "errors": [detail]}
        if self.info:
            error["status"] = "PERMISSION_DENIED"
            error["details"] = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo",
                                 "reason": self.info, "domain": "googleapis.com"}]
        return {"error": error}


def invalid(message):
    return Refusal(400, "invalid", message)


def invalid_query(message):
    return Refusal(400, "invalidQuery", message)


def not_found(what):
    return Refusal(404, "notFound", f"Not found: {what}")


def denied(message):
    return Refusal(403, "accessDenied", f"Access Denied: {message}")


def check_etag(given, present):
    if given not in (None, present):
        raise Refusal(412, "conditionNotMet", "Precondition check failed.")


def duplicate(what):
    return Refusal(409, "duplicate", f"Already Exists: {what}")


def only_keys(body, known, what):
    """Refuses settings that the stand-in would otherwise ignore."""
    unknown = sorted(set(body) - set(known))
    if unknown:
        raise invalid(f"The stand-in does not know {unknown} in {what}")

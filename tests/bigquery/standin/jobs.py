"""Query jobs and their paged results."""

import dataclasses
import uuid

from . import values
from .errors import invalid, invalid_query, not_found, only_keys
from .sql_engine import Session

_PAGE_BYTES = 10_000_000
_KEPT_JOBS = 64


@dataclasses.dataclass
class _Job:
    reference: dict
    columns: list
    rows: list
    polls_left: int


class Jobs:
    """Callers hold the store's lock."""

    def __init__(self, store, control):
        self._store = store
        self._control = control
        self._jobs = {}

    def query(self, project, body):
        only_keys(body, ("query", "useLegacySql", "location", "timeoutMs", "maxResults",
                         "requestId", "formatOptions", "useQueryCache"), "a query")
        if body.get("useLegacySql", True):
            raise invalid_query("The stand-in does not know legacy SQL")
        if len(body.get("requestId", "")) > 36:
            raise invalid("requestId is longer than 36 characters")
        self._control.count("queries")
        failing = self._control.settings.failing_query
        if failing and failing in body["query"]:
            return {"jobComplete": True,
                    "errors": [{"reason": "internalError", "message": "Injected job failure"}]}
        session = Session(self._store, project, body.get("location"))
        columns, rows = session.run(body["query"])
        name = f"job_{uuid.uuid4().hex}"
        reference = {"projectId": project, "jobId": name, "location": session.location or "US"}
        job = _Job(reference, columns, rows, self._control.settings.incomplete_polls)
        int64_timestamps = body.get("formatOptions", {}).get("useInt64Timestamp", False)
        page = self._page(job, 0, body.get("maxResults"), int64_timestamps)
        if "pageToken" in page or not page["jobComplete"]:
            self._jobs[name] = job
            if len(self._jobs) > _KEPT_JOBS:
                del self._jobs[next(iter(self._jobs))]
        return page

    def results(self, name, parameters):
        job = self._jobs.pop(name, None)
        if job is None:
            raise not_found(f"Job {name}")
        self._jobs[name] = job
        location = job.reference["location"]
        # Only the two multi-regions are found without being named.
        if parameters.get("location", location if location in ("US", "EU") else "") != location:
            raise not_found(f"Job {name}")
        self._control.count("later_pages")
        return self._page(job, int(parameters.get("pageToken", "row=0").removeprefix("row=")),
                          parameters.get("maxResults"),
                          parameters.get("formatOptions.useInt64Timestamp") == "true")

    def _page(self, job, start, max_results, int64_timestamps):
        if job.polls_left > 0:
            job.polls_left -= 1
            return {"jobReference": job.reference, "jobComplete": False}
        limit = min(self._control.settings.page_rows, int(max_results or len(job.rows)))
        writers = [values.cell_writer(column.type, int64_timestamps) for column in job.columns]
        rows, size = [], 0
        for row in job.rows[start:start + limit]:
            cells = [write(value) for write, value in zip(writers, row)]
            rows.append({"f": [{"v": cell} for cell in cells]})
            size += sum(len(cell) for cell in cells if cell)
            if size > _PAGE_BYTES:
                break
        page = {"jobReference": job.reference, "jobComplete": True, "totalRows": str(len(job.rows))}
        if job.columns:
            page["schema"] = {"fields": [values.field_resource(*column) for column in job.columns]}
        if rows:
            page["rows"] = rows
        if start + len(rows) < len(job.rows):
            page["pageToken"] = f"row={start + len(rows)}"
        return page

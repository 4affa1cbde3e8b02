"""Query jobs: how they run, fail and end, what they are billed, and their paged results."""

import dataclasses
import re
import threading
import time
import uuid

from . import properties, sql_statements, values
from .errors import Refusal, duplicate, invalid, invalid_query, not_found, only_keys
from .sql_engine import Session, Workspace

_PAGE_BYTES = 10_000_000
_KEPT_RESULTS = 64
_QUERY = ("query", "useLegacySql", "useQueryCache", "maximumBytesBilled", "createSession",
          "connectionProperties")
_JOB = ("labels", "jobTimeoutMs", "dryRun")


@dataclasses.dataclass
class Record:
    """What a test sees of a job."""

    sql: str
    member: str
    labels: dict
    timeout_ms: int
    use_cache: bool
    dry_run: bool
    state: str = "RUNNING"
    error: str = None
    cache_hit: bool = False
    processed: int = 0
    billed: int = 0
    merged: bool = False
    columns: dict = dataclasses.field(default_factory=dict)
    rows: int = 0


@dataclasses.dataclass
class _Job:
    record: Record
    reference: dict
    most_billed: int
    started: float
    polls_left: int
    held_until: threading.Event = None
    failure: Refusal = None
    columns: list = ()
    rows: list = ()  # None once they have expired.
    changed: int = None
    session: str = None
    met_row_policies: bool = False


class Jobs:
    """Callers hold the store's lock."""

    def __init__(self, store, control):
        self._store = store
        self._control = control
        self._pause = threading.Condition(store.lock)
        self._jobs = {}
        self._requests = {}  # Jobs by their requestId.
        self._unread = {}  # The jobs that still have rows, by name, the oldest use first.
        self._sessions = {}  # By id.
        self._cache = {}  # By member and text: the versions of what it read.

    def records(self):
        return [dataclasses.asdict(self._settled(job).record) for job in self._jobs.values()]

    def query(self, member, project, body):
        only_keys(body, (*_QUERY, *_JOB, "location", "timeoutMs", "maxResults", "requestId",
                         "formatOptions"), "a query")
        request = body.get("requestId", "")
        if len(request) > 36:
            raise invalid("requestId is longer than 36 characters")
        failing = self._control.settings.failing_query
        if failing and failing in body["query"]:
            return {"jobComplete": True,
                    "errors": [{"reason": "internalError", "message": "Injected job failure"}]}
        job = self._requests.get(request)
        if job and job.record.sql != body["query"]:
            raise duplicate(f"Request {request}, with other parameters")
        if job is None or job.rows is None:
            job = self._start(member, {"projectId": project, "location": body.get("location")},
                              body)
        if request:
            self._requests[request] = job
        page = self._page(job, {**body, "formatOptions.useInt64Timestamp": body.get(
            "formatOptions", {}).get("useInt64Timestamp")})
        if "pageToken" in page:
            self._keep(job)
        elif "rows" in page and job.reference["jobId"] not in self._unread:
            # To save memory. A query changes nothing, so one that is sent again can run again.
            job.rows = None
        return page

    def insert(self, member, project, body):
        only_keys(body, ("jobReference", "configuration"), "a job")
        configuration, reference = body["configuration"], body.get("jobReference", {})
        only_keys(configuration, ("query", *_JOB), "a job's configuration")
        only_keys(configuration["query"], _QUERY, "a query")
        if not re.fullmatch(r"[\w-]{1,1024}", reference.get("jobId", "any"), re.ASCII):
            raise invalid("Invalid job ID")
        if reference.get("jobId") in self._jobs:
            raise duplicate(f"Job {project}:{reference['jobId']}")
        return self._resource(self._start(member, {**reference, "projectId": project},
                                          {**configuration, **configuration["query"]}))

    def get(self, member, name, parameters):
        return self._resource(self._find(member, "jobs.get", name, parameters))

    def cancel(self, member, name, parameters):
        job = self._settled(self._find(member, "jobs.update", name, parameters))
        if job.record.state == "RUNNING":
            self._end(job, Refusal(499, "stopped", "Job execution was cancelled: User requested "
                                   "cancellation"))
        return {"job": self._resource(job)}

    def results(self, member, name, parameters):
        job = self._find(member, "jobs.get", name, parameters)
        self._control.count("later_pages")
        self._keep(job)
        return self._page(job, parameters)

    def _find(self, member, permission, name, parameters):
        job = self._jobs.get(name)
        location = job and job.reference["location"]
        # Only the two multi-regions are found without being named.
        if not job or job.record.dry_run or location != parameters.get(
                "location", location if location in ("US", "EU") else ""):
            raise not_found(f"Job {name}")
        if member != job.record.member:
            self._store.access.require(member, permission, (job.reference["projectId"],))
        return job

    def _start(self, member, reference, options):
        self._store.access.require(member, "jobs.create", (reference["projectId"],))
        if options.get("useLegacySql", True):
            raise invalid_query("The stand-in does not know legacy SQL")
        if len(options["query"]) > 1024 * 1024:
            raise invalid_query("The query is too large")
        properties.check_labels(options.get("labels", {}))
        self._control.count("queries")
        record = Record(options["query"], member, options.get("labels", {}),
                        int(options.get("jobTimeoutMs", 0)) or None,
                        options.get("useQueryCache", True), options.get("dryRun", False))
        job = _Job(record, {"jobId": f"job_{uuid.uuid4().hex}", **reference},
                   int(options.get("maximumBytesBilled", 0)), self._control.now(),
                   0 if record.dry_run else self._control.settings.incomplete_polls)
        job.session = self._session_for(member, options)
        self._jobs[job.reference["jobId"]] = job
        fault, cleared = self._control.strike("job", record.sql)
        if fault is None:
            self._run(job)
        elif fault.action == "hold":
            job.held_until = cleared
        else:
            self._end(job, Refusal(fault.status, fault.reason, fault.message))
        job.reference["location"] = job.reference.get("location") or "US"
        return job

    def _session_for(self, member, options):
        given = {each["key"]: each["value"] for each in options.get("connectionProperties", [])}
        only_keys(given, () if options.get("createSession") else ("session_id",),
                  "the connection's properties")
        name = given.get("session_id")
        if options.get("createSession"):
            name = uuid.uuid4().hex
            self._sessions[name] = Workspace(member)
            self._control.count("sessions")
        elif given and (name not in self._sessions or self._sessions[name].member != member
                        or self._sessions[name].has_ended):
            raise Refusal(400, "resourcesExceeded", f"Session {name} has expired and is no longer "
                          "available.")
        return name

    def _settled(self, job):
        timeout = job.record.timeout_ms
        if job.record.state == "RUNNING":
            if timeout and self._control.now() - job.started >= timeout / 1000:
                self._end(job, Refusal(400, "timeout", "Job execution was cancelled: Job timed "
                                       f"out after {timeout} ms"))
            elif job.held_until.is_set():
                self._run(job)
        return job

    def settle(self):
        for job in self._jobs.values():
            self._settled(job)

    def _end(self, job, failure=None):
        if failure and failure.reason == "rateLimitExceeded":
            failure = Refusal(400, "jobRateLimitExceeded", str(failure))
        # Without its traceback, which would keep the statement's rows.
        job.failure = failure and Refusal(failure.status, failure.reason, str(failure))
        job.record.state, job.record.error = "DONE", failure and failure.reason

    def _run(self, job):
        session = Session(self._store, job.record.member, job.reference["projectId"],
                          job.reference.get("location"), self._sessions.get(job.session))
        try:
            self._execute(job, session)
            self._end(job)
        except ValueError as error:
            self._end(job, invalid_query(str(error)))
        except Refusal as refusal:
            self._end(job, refusal)
        job.reference["location"] = job.reference.get("location") or session.location

    def _execute(self, job, session):
        record, usage = job.record, session.usage
        prepared = sql_statements.prepare(session, record.sql)
        job.columns, record.columns = prepared.columns, usage.columns()
        job.met_row_policies = usage.meets_row_policies
        cached = (record.member, record.sql)
        record.cache_hit = (record.use_cache and usage.cacheable
                            and self._cache.get(cached) == usage.versions)
        record.processed, billed = (0, 0) if record.cache_hit else usage.cost()
        record.merged = usage.merged and not record.cache_hit
        if record.dry_run:
            return
        if 0 < job.most_billed < billed:
            raise Refusal(400, "bytesBilledLimitExceeded", "Query exceeded limit for bytes billed: "
                          f"{job.most_billed}. {billed} or higher required.")
        result = prepared.run()
        if not isinstance(result, list):
            record.billed, job.changed = billed, result
            return
        size = sum(values.size(column.type, cells)
                   for column, cells in zip(job.columns, zip(*result)))
        if size > self._control.settings.result_limit:
            raise Refusal(403, "responseTooLarge", "Response too large to return. Consider "
                          "specifying a destination table in your job configuration.")
        record.billed, record.rows, job.rows = billed, len(result), result
        if usage.cacheable:
            self._cache[cached] = usage.versions

    def _keep(self, job):
        """Results expire, here when many later ones have been read."""
        self._unread.pop(job.reference["jobId"], None)
        self._unread[job.reference["jobId"]] = job
        if len(self._unread) > _KEPT_RESULTS:
            self._unread.pop(next(iter(self._unread))).rows = None

    def _figures(self, job):
        figures = {"totalBytesProcessed": str(job.record.processed),
                   "totalBytesBilled": str(job.record.billed), "cacheHit": job.record.cache_hit}
        if job.columns:
            figures["schema"] = {"fields": [values.field_resource(*each) for each in job.columns]}
        if job.changed is not None:
            figures["numDmlAffectedRows"] = str(job.changed)
        return figures

    def _has_ended(self, job):
        job.polls_left -= 1
        return job.polls_left < 0 and self._settled(job).record.state == "DONE"

    def _resource(self, job):
        if not self._has_ended(job):
            return {"jobReference": job.reference, "status": {"state": "RUNNING"},
                    "statistics": _session_info(job)}
        status = {"state": "DONE"}
        if job.failure:
            [error] = status["errors"] = job.failure.body()["error"]["errors"]
            status["errorResult"] = error
        statistics = {"totalBytesProcessed": str(job.record.processed), **_session_info(job),
                      "query": self._figures(job)}
        if job.met_row_policies:
            statistics["rowLevelSecurityStatistics"] = {"rowLevelSecurityApplied": True}
        return {"jobReference": job.reference, "status": status, "statistics": statistics}

    def _page(self, job, parameters):
        patience = time.monotonic() + int(parameters.get("timeoutMs", 10_000)) / 1000
        while self._settled(job).record.state == "RUNNING" and time.monotonic() < patience:
            self._pause.wait(0.02)
        if not self._has_ended(job):
            return {"jobReference": job.reference, "jobComplete": False}
        if job.failure:
            raise Refusal(job.failure.status, job.failure.reason, str(job.failure))
        if job.rows is None:
            raise not_found(f"The results of {job.reference['jobId']}")
        return {"jobReference": job.reference, "jobComplete": True, **self._figures(job),
                **_session_info(job),
                **page_of(job.columns, job.rows, parameters, self._control.settings.page_rows)}


def _session_info(job):
    return {"sessionInfo": {"sessionId": job.session}} if job.session else {}


def page_of(columns, found, parameters, most_rows):
    start = int(parameters.get("pageToken", "row=0").removeprefix("row="))
    limit = min(most_rows, int(parameters.get("maxResults", len(found))))
    int64_timestamps = parameters.get("formatOptions.useInt64Timestamp") in (True, "true")
    writers = [values.cell_writer(column.type, int64_timestamps) for column in columns]
    rows, size = [], 0
    for row in found[start:start + limit]:
        cells = [write(value) for write, value in zip(writers, row)]
        rows.append({"f": [{"v": cell} for cell in cells]})
        size += sum(len(cell) for cell in cells if cell)
        if size > _PAGE_BYTES:
            break
    page = {"totalRows": str(len(found))}
    if rows:
        page["rows"] = rows
    if start + len(rows) < len(found):
        page["pageToken"] = f"row={start + len(rows)}"
    return page

"""The commands by which a test sets up and observes the stand-in; client.py sends them."""

from . import access


class Steering:
    """Each public method is a command, and its parameters are the fields of the request."""

    def __init__(self, server):
        self._url, self._jobs = server.url, server.jobs
        self._store, self._auth, self._control = server.store, server.auth, server.control

    def configure(self, **settings):
        with self._store.lock:
            self._store.catch_up()
            self._control.configure(settings)

    def advance(self, seconds):
        with self._store.lock:
            self._control.advance(seconds)

    def inject(self, **fault):
        self._control.inject(fault)

    def clear_faults(self):
        with self._store.lock:
            self._jobs.settle()
            self._control.clear_faults()
            self._jobs.settle()

    def counters(self):
        return self._control.counters()

    def log(self, name):
        return self._control.logs[name].copy()

    def jobs(self):
        with self._store.lock:
            return self._jobs.records()

    def token(self, member):
        return self._auth.issue("test", member, lifetime=7 * 86400)

    def revoke_tokens(self):
        self._auth.revoke_tokens()

    def credentials(self, **wanted):
        return self._auth.credentials(self._url, **wanted)

    def subject_token(self, rotate):
        return self._auth.rotate_subject_token() if rotate else self._auth.subject_token

    def set_roles(self, member, roles):
        self._store.access.project_roles[member] = roles

    def add_entry(self, dataset, entry):
        with self._store.lock:
            self._store.add_entry(tuple(dataset), entry)

    def add_binding(self, table, binding):
        with self._store.lock:
            self._store.table(tuple(table)).bindings += access.checked_bindings(
                {"bindings": [binding]})

    def column_policy(self, name, readers, masked):
        self._store.access.column_policies[name] = {"readers": readers, "masked": masked}

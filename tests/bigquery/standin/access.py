"""Who may do what: roles on the project, a dataset's access list, and the policies of tables."""

from .errors import denied, invalid, only_keys
from .members import TESTER, WALFERRY


def _on(kind, verbs):
    return {f"bigquery.{kind}.{verb}" for verb in verbs.split()}


_METADATA = (_on("datasets", "get getIamPolicy") | _on("tables", "get getIamPolicy list")
             | _on("routines", "get list"))
_VIEWER = _METADATA | _on("tables", "getData")
_EDITOR = (_VIEWER | _on("datasets", "create") | _on("routines", "create delete update")
           | _on("tables", "create delete update updateData"))
_ROW_POLICIES = _on("rowAccessPolicies", "create delete get getIamPolicy list setIamPolicy update")
_SECURITY = (_ROW_POLICIES | _on("datasets", "get getIamPolicy setIamPolicy update")
             | _on("tables", "get getIamPolicy list setIamPolicy update createTagBinding "
                             "deleteTagBinding setColumnDataPolicy"))
_OWNER = _EDITOR | _SECURITY | _on("datasets", "delete") | _on("tables", "setCategory")
_ROLES = {f"roles/bigquery.{name}": permissions for name, permissions in {
    "metadataViewer": _METADATA, "dataViewer": _VIEWER, "dataEditor": _EDITOR, "dataOwner": _OWNER,
    "securityAdmin": _SECURITY, "jobUser": _on("jobs", "create"),
    "user": (_on("jobs", "create") | _on("datasets", "create get getIamPolicy")
             | _on("tables", "list") | _on("routines", "list")),
    "admin": _OWNER | _on("jobs", "create get update"),
}.items()}
_BASIC_ROLES = {"READER": "roles/bigquery.dataViewer", "WRITER": "roles/bigquery.dataEditor",
                "OWNER": "roles/bigquery.dataOwner"}
_MEMBER_KEYS = ("userByEmail", "groupByEmail", "domain", "iamMember", "specialGroup")
_MEMBER_KINDS = ("user", "serviceAccount", "group", "domain", "principal", "principalSet")
_EVERYONE = ("allUsers", "allAuthenticatedUsers")


def email(member):
    return member.partition(":")[2]


def check_members(members):
    for member in members:
        if member not in _EVERYONE and member.partition(":")[0] not in _MEMBER_KINDS:
            raise invalid(f"The member {member} is of an unknown type")


def is_among(member, members):
    return not {member, f"domain:{member.partition('@')[2]}", *_EVERYONE}.isdisjoint(members)


def _check_role(role):
    if role not in _ROLES or role.endswith("jobUser"):
        raise invalid(f"Role {role} is not supported for this resource")


def default_entries(creator):
    groups = {"WRITER": "projectWriters", "OWNER": "projectOwners", "READER": "projectReaders"}
    return [*({"role": role, "specialGroup": group} for role, group in groups.items()),
            {"role": "OWNER", "userByEmail": email(creator)}]


def authorized(entry):
    """The kind and the path of what an entry authorizes, or None for an entry that gives a role."""
    for kind, name in (("view", "tableId"), ("routine", "routineId")):
        if kind in entry:
            return kind, (entry[kind]["projectId"], entry[kind]["datasetId"], entry[kind][name])
    if "dataset" in entry:
        reference = entry["dataset"]["dataset"]
        return "dataset", (reference["projectId"], reference["datasetId"])
    return None


def checked_entry(entry):
    """As the service returns it: with a basic role's name where there is one."""
    only_keys(entry, ("role", "view", "routine", "dataset", *_MEMBER_KEYS), "an access entry")
    if len(set(entry) - {"role"}) != 1 or ("role" in entry) == bool(authorized(entry)):
        raise invalid("An access entry has one grantee, and a role only if that is a member")
    if "dataset" in entry and entry["dataset"].get("targetTypes") != ["VIEWS"]:
        raise invalid("An authorized dataset must have the target type VIEWS")
    if "role" not in entry:
        return entry
    role = _BASIC_ROLES.get(entry["role"], entry["role"])
    _check_role(role)
    return {**entry, "role": {new: old for old, new in _BASIC_ROLES.items()}.get(role, role)}


def checked_bindings(policy):
    only_keys(policy, ("bindings", "etag", "version"), "a policy")
    for binding in policy.get("bindings", []):
        only_keys(binding, ("role", "members"), "a binding")
        _check_role(binding["role"])
        check_members(binding["members"])
    return policy.get("bindings", [])


def policy_names(field):
    return [*field.get("policyTags", {}).get("names", []),
            *(policy["name"] for policy in field.get("dataPolicies", []))]


def _entry_names(entry, member):
    return (email(member) in (entry.get("userByEmail"), entry.get("groupByEmail"))
            or is_among(member, (entry.get("iamMember"), entry.get("specialGroup"),
                                 f"domain:{entry.get('domain')}")))


class Access:
    """Reads the store's datasets and tables, which are keyed by their paths."""

    def __init__(self, datasets, tables):
        self._datasets, self._tables = datasets, tables
        # What is no role is a single permission, as a custom role would give it.
        self.project_roles = {TESTER: ["roles/bigquery.admin"],
                              WALFERRY: ["roles/bigquery.jobUser", "roles/bigquery.dataEditor"]}
        # By the name of a policy tag or a data policy: its "readers", and who sees it "masked".
        self.column_policies = {}
        # Pairs of a dataset and what its access list still names, but no longer authorizes.
        self._lapsed = set()

    def _entries(self, dataset):
        return self._datasets.get(dataset, {}).get("access", [])

    def _roles(self, member, path):
        yield from self.project_roles.get(member, ["roles/bigquery.jobUser"])
        for entry in self._entries(path[:2]):
            if "role" in entry and _entry_names(entry, member):
                yield _BASIC_ROLES.get(entry["role"], entry["role"])
        if table := self._tables.get(path):
            yield from (each["role"] for each in table.bindings
                        if is_among(member, each["members"]))

    def allows(self, member, permission, path):
        permission = "bigquery." + permission.removeprefix("bigquery.")
        return any(permission in _ROLES.get(role, (role,)) for role in self._roles(member, path))

    def require(self, member, permission, path):
        """Comes before any look for the object, so that a refusal does not tell if it exists."""
        if not self.allows(member, permission, path):
            kind = ("Project", "Dataset", "Routine" if "routines" in permission else "Table")[
                len(path) - 1]
            name = ".".join([":".join(path[:2]), *path[2:]])
            raise denied(f"{kind} {name}: Permission bigquery.{permission} denied on "
                         f"{kind.lower()} {name} (or it may not exist).")

    def authorizes(self, dataset, kind, path):
        """Whether this view or routine may read the dataset, whoever runs it."""
        named = {(kind, path), ("dataset", path[:2])} if kind == "view" else {(kind, path)}
        return any(each in named and (dataset, each) not in self._lapsed
                   for each in map(authorized, self._entries(dataset)))

    def is_authorized(self, kind, path):
        return any(self.authorizes(dataset, kind, path) for dataset in self._datasets)

    def lapse(self, kind, path):
        """The entries stay, and have to be taken out and put in again."""
        self._lapsed |= {(dataset, (kind, path)) for dataset in self._datasets
                         if (kind, path) in map(authorized, self._entries(dataset))}

    def forget_removed_entries(self):
        self._lapsed = {(dataset, named) for dataset, named in self._lapsed
                        if named in map(authorized, self._entries(dataset))}

    def sight(self, member, field):
        """How a member sees a column: "clear", "masked", or None."""
        policies = [self.column_policies[name] for name in policy_names(field)]
        if not policies or any(is_among(member, policy["readers"]) for policy in policies):
            return "clear"
        return "masked" if any(is_among(member, each["masked"]) for each in policies) else None

"""Git over HTTP as an API family. It claims a push on any host whose requests are read."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ...policy.api_targets import NOT_KNOWN, Facts, values_of
from ...policy.commands import CommandLine, fits
from ...policy.git_confinement import Confinement, Repository
from ...policy.network.host_set import is_listed
from ...policy.network.hosts import Target
from ...policy.text import printable
from ..denials import Denial, forbidden, json_denial
from ..family import ApiFamily, CommandSpelling, Setup
from ..github import hosts as github_hosts
from ..request import READ_METHODS, ApiCall, ApiRequest
from .push import MAX_LIST_BYTES, report
from .refs import ref_call
from .requests import MAX_LFS_BATCH_BYTES, GitRequest, classify, is_dumb_push, is_lfs_read, push_reader

# Public forges. A confined sandbox may neither reach them by ssh nor write through their pages or their own APIs.
_FORGES = (
    *("gitlab.com", "altssh.gitlab.com", "bitbucket.org", "altssh.bitbucket.org", "api.bitbucket.org", "codeberg.org"),
    *("dev.azure.com", "ssh.dev.azure.com", "git.sr.ht", "gitea.com", "gitee.com"),
)
# With these, GitLab merges the branch that is pushed.
_MERGING_OPTIONS = "merge_request.merge_when*|merge_request.auto_merge*|mr.merge_when*|mr.auto_merge*"


class PushSpelling(CommandSpelling):
    """The spelling of `git push REMOTE REF`."""

    def covers(self, rule: CommandLine, call: ApiCall) -> int:
        return self.covers_as_written(CommandLine((*rule.words[:2], *rule.words[3:]), rule.options), call)

    def shows(self, rule: CommandLine) -> bool:
        names_force = any(word.startswith("+") for word in rule.words)
        return rule.words[:2] == ("git", "push") and rule.options.keys() <= {"--delete"} and not names_force

    def may_make(self, command: CommandLine, call: ApiCall) -> bool:
        """Git runs hooks and helpers under any subcommand, and those gain nothing by its exception."""
        return command.words[0] != "git" or command.words[1:2] == ("push",)


class Git(ApiFamily):
    """Pushes and LFS uploads. Under a confinement, also any other write to a host of repositories."""

    spelling = PushSpelling()

    def must_read(self, target: Target, setup: Setup) -> bool:
        return bool(setup.confinement) and (setup.confinement.names_host(target) or is_listed(_FORGES, target))

    def claims(self, request: ApiRequest, setup: Setup) -> bool:
        if request.methods <= READ_METHODS:
            return False
        if git := classify(request):
            return git.kind == "push" or (git.kind != "fetch" and bool(setup.confinement))
        if not setup.confinement or github_hosts.is_githubs(request, setup):
            return False
        is_forge = setup.confinement.names_server(request.target) or is_listed(_FORGES, request.target)
        return is_forge or is_dumb_push(request)

    def body_limit(self, request: ApiRequest, setup: Setup) -> int:
        return git_body_limit(classify(request))

    def prefix_reader(self, request: ApiRequest) -> Callable[[bytes], bool] | None:
        git = classify(request)
        return push_reader(request).feed if git and git.kind == "push" else None

    def recognise(self, request: ApiRequest, setup: Setup) -> ApiCall:
        if git := classify(request):
            return git_call("git", request, git, setup.confinement)
        target = (("host", str(request.target)), ("method", request.method), ("path", request.bare_path))
        refusal = setup.confinement.refuse("this sandbox may write to that host only by pushing its own branches")
        return ApiCall((("git:OtherWrite",),), target=target, confined=refusal)

    def from_log(self, operation: str, request: ApiRequest, setup: Setup) -> ApiCall | None:
        facts, action = dict(request.identity), operation.partition(":")[2][: len("update")].lower()
        if "ref" not in facts or action not in ("create", "update", "delete"):
            return None
        repository = Repository(request.target, facts["repository"].partition("/")[2].removeprefix(NOT_KNOWN))
        return ref_call("git", action, repository, facts["ref"], setup.confinement)

    def denial(self, request: ApiRequest, message: str) -> Denial:
        return self.denial_of_parts(request, [((), message)])

    def denial_of_parts(self, request: ApiRequest, refused: Sequence[tuple[Facts, str]]) -> Denial:
        git, message = classify(request), printable(refused[0][1], 1000)
        if git is None:
            return forbidden({"Content-Type": "text/plain; charset=utf-8"}, f"{message}\n".encode())
        if git.kind != "push":
            return json_denial({"message": message}, **{"Content-Type": "application/vnd.git-lfs+json"})
        reasons = {ref: text for target, text in reversed(refused) for ref in values_of(target, "ref")}
        return report(push_reader(request), reasons, message)


FAMILY = Git()


def git_body_limit(git: GitRequest | None) -> int:
    """How much of a body to read. For a push that leaves room for the piece in which the list ends."""
    return {"push": 2 * MAX_LIST_BYTES, "lfs-batch": MAX_LFS_BATCH_BYTES}.get(git.kind, 0) if git else 0


def git_call(family: str, request: ApiRequest, git: GitRequest, confinement: Confinement) -> ApiCall:
    target = (("repository", str(git.repository)),)
    if git.kind != "push":
        if git.kind == "fetch" or is_lfs_read(request, git):
            return ApiCall(writes=False)
        return ApiCall(((f"{family}:LfsUpload",),), target=target, confined=confinement.decide(git.repository))
    reader = push_reader(request)
    # Neither an empty body nor git's probe changes a ref. Under a confinement, only the probe is let through.
    changes_nothing = reader.is_probe or not (request.body or confinement)
    if changes_nothing and request.complete and not reader.fault:
        return ApiCall(writes=False)
    if not reader.has_list:
        return ApiCall(target=target, doubt=reader.fault or "its list of refs has no end")
    calls = [ref_call(family, one.action, git.repository, one.ref, confinement) for one in reader.changes]
    if confinement and any(fits(_MERGING_OPTIONS, option.lower()) for option in reader.options):
        calls = [call._replace(confined=confinement.refuse("a push option asks for a merge")) for call in calls]
    return ApiCall(parts=tuple(calls))

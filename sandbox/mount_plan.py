"""What of the host's files a sandbox sees."""

from __future__ import annotations

import errno
import os
import re
import stat
from collections.abc import Iterator, Sequence

from ..policy.errors import SbxError
from ..store import files, paths
from ..system.file_paths import is_within, links_on_the_way
from ..system.os_errors import NO_SUCH_PATH, ignoring
from ..system.trusted_programs import DISTRIBUTION_FOLDERS, search_path
from .layout import RUNTIME, Layout
from .mount_decision import state_folders
from .toolchains import SBX_FOLDERS, Toolchains
from .workspaces import MountJudge, Workspace

_SYSTEM = (
    *("/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"),
    *("/var/lib/ca-certificates", "/var/lib/dpkg", "/var/cache/fontconfig"),
    # Runtimes size their thread pools and heaps from these.
    *("/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm"),
)
# Hidden even when the home folder itself is a workspace, unless one is named as a workspace too.
_LOGINS = (
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".netrc", ".git-credentials", ".npmrc", ".pypirc"),
    *(".cargo/credentials", ".cargo/credentials.toml", ".terraform.d/credentials.tfrc.json", ".password-store"),
    *(".config/gcloud", ".config/gh", ".config/sbx-policy", ".local/state/sbx-policy", ".local/share/keyrings"),
)


def plan(workspaces: Sequence[Workspace], judge: MountJudge, home: str, stage: str) -> Layout:
    """`stage` will hold the sandbox's own files, in `run` and `home`."""
    layout = Layout()
    for folder in filter(os.path.isdir, _SYSTEM):
        layout.keep_links(folder)
        if not layout.shows(real := os.path.realpath(folder)):
            layout.share(real, "read")
    # Even with no capability, root owns the kernel's settings, and some of those run a program on the host.
    layout.own("/proc", "--proc", *(("/proc", "--remount-ro") if os.geteuid() == 0 else ()))
    layout.own("/dev", "--dev")
    for folder in ("/tmp", "/var/tmp"):
        layout.own(folder, "--perms", "1777", "--tmpfs")
    layout.own(RUNTIME, "--ro-bind", f"{stage}/run")
    layout.link("/var/run", "/run")
    layout.own(home, "--bind", f"{stage}/home")
    # Where one path is named twice, read-only wins.
    for workspace in sorted(workspaces, key=lambda one: not one.writable):
        judge.admit(workspace)
        layout.keep_links(workspace.spelt)
        layout.share(workspace.path, "write" if workspace.writable else "read")
    Toolchains(layout, home, judge.denies).show_all()
    _protect_state(layout)
    named = {workspace.path for workspace in workspaces}
    for path in map(os.path.realpath, (*logins(home), *_private_settings(), *_host_sockets(layout))):
        layout.hide(path, but=named)
    for workspace in workspaces:
        judge.screen(workspace, layout)
    # Nothing would start without these, so a deny on one only keeps it from being a workspace.
    spared = [os.path.realpath(path) for path in (*_SYSTEM, *DISTRIBUTION_FOLDERS, *SBX_FOLDERS)]
    judge.screen_system(layout, [one for one in search_path() if one not in DISTRIBUTION_FOLDERS], spared)
    return layout


def screen_added(folder: Workspace, layout: Layout, judge: MountJudge) -> None:
    """Hide what must stay out of a folder that was mounted after `plan`."""
    for path in private_paths(judge.home):
        if is_within(path, folder.path):
            layout.hide(path)
    judge.screen(folder, layout)


def private_paths(home: str) -> list[str]:
    """The real paths of the user's logins and of the state of sbx."""
    return [*map(os.path.realpath, logins(home)), *state_folders()]


def _protect_state(layout: Layout) -> None:
    for folder in (files.make_private(paths.config_dir()), files.make_private(paths.state_dir())):
        for link in links_on_the_way(folder):
            if layout.kind(link) == "write":
                raise SbxError(
                    f"the state of sbx is reached through the link {link}, which the sandbox could replace",
                    f"set SBX_HOME to {os.path.realpath(folder)}, or mount the workspace read-only",
                )
    for folder in state_folders():
        layout.hide(folder)
    # People link their policy files to a repository, which may be the workspace.
    linked = (paths.policies_dir(), *files.listing(paths.policies_dir(), ""), *files.listing(paths.config_dir(), ""))
    for path in filter(os.path.exists, map(os.path.realpath, linked)):
        if layout.kind(path) == "write":
            layout.share(path, "read")


def logins(home: str) -> Iterator[str]:
    yield from (os.path.join(home, name) for name in _LOGINS)
    if cargo := os.environ.get("CARGO_HOME"):
        yield from (os.path.join(cargo, name) for name in ("credentials", "credentials.toml"))


def _private_settings() -> Iterator[str]:
    """What this user may read in the system's settings and others may not: for root, /etc/shadow and host keys."""
    # Inside, root's files seem to be nobody's, and ssh will not start with such a file included.
    yield "/etc/ssh/ssh_config.d"
    folders = ["/etc", "/usr/local/etc"]
    while folders:
        folder = folders.pop()
        entries = []
        # A folder may be missing, or closed to this user and so to the sandbox. Any file may go while this looks.
        with ignoring(*NO_SUCH_PATH, errno.EACCES):
            entries = [entry for entry in os.scandir(folder) if not entry.is_symlink()]
        for entry in entries:
            with ignoring(*NO_SUCH_PATH, errno.EACCES):
                is_public = entry.stat().st_mode & stat.S_IROTH
                if is_public and entry.is_dir():
                    folders.append(entry.path)
                elif not is_public and os.access(entry.path, os.R_OK):
                    yield entry.path


def _host_sockets(layout: Layout) -> Iterator[str]:
    """The Unix sockets that the sandbox would see. A socket can be connected to even on a read-only mount."""
    with open("/proc/net/unix", "rb") as table:
        bound = {os.fsdecode(path) for path in re.findall(rb"(?m)^[^/\n]* (/.*)$", table.read())}
    for path in filter(layout.shows, map(os.path.realpath, bound)):
        # The kernel goes on listing a socket whose file was deleted.
        with ignoring(*NO_SUCH_PATH):
            try:
                may_be_socket = stat.S_ISSOCK(os.stat(path).st_mode)
            except PermissionError:
                may_be_socket = True
            if may_be_socket:
                yield path

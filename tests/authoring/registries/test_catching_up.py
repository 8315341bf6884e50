"""Balanced learns later what it could not learn at first, and never undoes what the user did."""

import pytest

from sbx.authoring.registries import installed, managers
from sbx.authoring.registries.ledger import Ledger
from support.origins import HttpOrigin
from support.runs import need_sandboxes, write_program
from support.toolchains import Mirror, find, write

pytestmark = pytest.mark.slow

RULE = "default-package-managers"


class User:
    """Someone whose `pip` is a stub that at first fails."""

    def __init__(self, sbx, closing):
        need_sandboxes()
        self.sbx, self._closing, self.home = sbx, closing, sbx.folder / "home"
        self.bin, self.project = sbx.folder / "bin", self.home / "project"
        self.project.mkdir()
        sbx.env |= {"SBX_PACKAGE_MANAGERS": "pip,maven", "PATH": f"{self.bin}:{sbx.env['PATH']}"}
        write_program(self.bin / "pip", "exit 1")

    def index(self):
        mirror = Mirror(self._closing(HttpOrigin()), "127.0.0.1")
        mirror.publish("/simple/pip/", '<a href="pip-1-py3-none-any.whl">pip</a>')
        return mirror.url

    def pip_uses(self, url, folder=None):
        write_program((folder or self.bin) / "pip", f"echo \"global.index-url='{url}/simple'\"")

    def run(self, *options, **settings):
        if not self.sbx.daemon:
            self.sbx.start(env={"SBX_PACKAGE_MANAGERS": ""})
        return self.sbx("run", *options, "--", "true", cwd=self.project, **settings).stderr

    def may_reach(self, url):
        return self.sbx("policy", "check", "network", url, check=False).returncode == 0


@pytest.fixture
def user(sbx, closing):
    return User(sbx, closing)


def maven_settings(url):
    return f"<settings><mirrors><mirror><id>a</id><mirrorOf>*</mirrorOf><url>{url}</url></mirror></mirrors></settings>"


def test_a_manager_that_did_not_answer_is_asked_again_before_the_sandbox_starts(user):
    assert "is tried again" in user.sbx("policy", "init", "balanced").stdout
    user.pip_uses(url := user.index())
    assert user.run() == f"note: Allowed for pip: {url.removeprefix('http://')}\n"
    assert user.may_reach(url)
    user.pip_uses(other := user.index())
    assert (user.run(), user.may_reach(other)) == ("", False)


def test_the_daemon_s_start_asks_again_too(user):
    user.sbx("policy", "init", "balanced")
    user.pip_uses(url := user.index())
    assert "Allowed for pip" in user.sbx.start().output()
    assert user.may_reach(url)


@pytest.mark.parametrize("removed", [None, "host", "rule"])
def test_a_later_manager_is_learned_but_what_the_user_removed_stays_out(user, removed):
    first, kept, later = user.index(), user.index(), user.index()
    write_program(user.bin / "pip", f"echo \"global.index-url='{first}/simple'\nglobal.find-links='{kept}'\"")
    user.sbx("policy", "init", "balanced", env={"PATH": str(user.bin)})
    if removed:
        what = ("--id", RULE) if removed == "rule" else ("--resource", first.removeprefix("http://"))
        user.sbx("policy", "rm", "network", *what, "-f")
    both = maven_settings(later).replace("</mirrors>", f"<mirror><url>{first}</url></mirror></mirrors>")
    write(user.home / ".m2/settings.xml", both)
    user.run()
    assert (user.may_reach(first), user.may_reach(later)) == (not removed, removed != "rule")


def test_a_sandbox_cannot_choose_what_is_learned(user):
    user.sbx("policy", "init", "balanced")
    user.pip_uses(planted := user.index(), user.project / "bin")
    user.run(env={"PATH": f"{user.project}/bin:{user.sbx.env['PATH']}"})
    assert not user.may_reach(planted)


def test_settings_that_a_sandbox_can_write_teach_nothing(user):
    user.sbx("policy", "init", "balanced")
    user.pip_uses(url := user.index())
    (user.home / ".npmrc").symlink_to(write(user.project / "npmrc", ""))
    assert f"are not learned while a sandbox has {user.project}" in user.run()
    assert not user.may_reach(url)


def test_a_program_that_a_removed_sandbox_left_is_never_asked(user):
    user.sbx("policy", "init", "deny-all")
    user.run("--audit")
    user.pip_uses(planted := user.index(), user.project / "bin")
    user.sbx("policy", "reset", "-f")
    user.sbx("policy", "init", "balanced", env={"PATH": f"{user.project}/bin:{user.sbx.env['PATH']}"})
    assert not user.may_reach(planted)


def test_a_policy_from_before_the_ledger_is_left_as_it_is(user):
    user.sbx("policy", "init", "balanced")
    (user.sbx.home / "registries/ledger.json").unlink()
    user.pip_uses(url := user.index())
    assert (user.run(), user.may_reach(url)) == ("", False)


def test_a_damaged_ledger_stops_no_run(user):
    user.sbx("policy", "init", "balanced")
    (user.sbx.home / "registries/ledger.json").write_text("[")
    assert "ledger.json: is damaged" in user.run()


@pytest.mark.parametrize(
    ("manager", "file", "text"),
    [
        ("pnpm", ".npmrc", "registry={}/\n"),
        ("yarn", ".yarnrc", 'registry "{}"\n'),
        ("maven", ".m2/settings.xml", maven_settings("{}")),
        ("gem", ".gemrc", ":sources:\n- {}/\n"),
        ("nuget", ".nuget/NuGet/NuGet.Config", '<c><packageSources><add key="a" value="{}"/></packageSources></c>'),
    ],
)
def test_the_mirrors_of_other_managers_are_learned(user, manager, file, text):
    url = user.index()
    write(user.home / file, text.format(url))
    path = f"{find('pnpm').parent}:{find('node').parent}:/usr/bin:/bin"
    user.sbx("policy", "init", "balanced", env={"SBX_PACKAGE_MANAGERS": manager, "PATH": path})
    assert user.may_reach(url)


def test_attempts_thin_out_to_one_a_day():
    record, asked = Ledger(), []
    for now in range(0, 200_000, 30):
        if record.is_due("pip", now):
            record.note_attempt("pip", now)
            asked.append(now)
    assert asked == [0, 30, 90, 690, 4290, 90_690, 177_090]


def test_every_manager_can_be_recognised():
    assert set(installed.SIGNS) == set(managers.MANAGERS)

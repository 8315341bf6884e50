"""Maven and Gradle."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ...policy.errors import SbxError
from .cleaning import Cleaner, Keys
from .logins import is_login_name
from .model import SettingsFile, assignments_text, variable, xml_root, xml_text

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

# Properties have whatever names a build chooses.
_PROPERTIES = Keys(
    r"org\.gradle\.(java\.(home|installations\.paths)|console|warning\.mode|logging\.level)|source-encoding",
    urls=".*(repo|mirror|nexus|artifactory|maven|registry|url).*",
    flags=r"jvm-?args|jvm\.options",
)
_MAVEN_SECTIONS = ("mirrors", "profiles", "activeProfiles", "pluginGroups", "servers", "offline", "interactiveMode")

_SCRIPT_PARTS = re.compile(
    r"(?P<comment>//[^\n]*|/\*.*?\*/)|(?P<string>'''.*?'''|\"\"\".*?\"\"\"|'(?:\\.|[^'\\])*'|\"(?:\\.|[^\"\\])*\")|.",
    re.DOTALL,
)
# In these two, a script's strings have been replaced by NUL, a number and NUL.
_LOGIN_BLOCK = re.compile(
    r"[\w.]*\b(credentials|authentication)\s*(\([^()]*\))?\s*\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
    r"|[\w.]*\bcredentials(\.\w+[^\n;}]*|\s*\([^()]*\))"
)
_STRING_IN_USE = re.compile(r"(?:(?P<word>[\w.]+)[ \t]*(?:==?|!=|\()?[ \t]*)?\0(?P<number>\d+)\0")
_TAKES_A_NAME = re.compile(r"([\w.]*\.)?(name|(in|ex)clude(Group|Module)\w*|startsWith|contains)")
_TAKES_A_MESSAGE = re.compile(r"println|[\w.]*logger\.\w+")


def settings_files() -> Iterator[SettingsFile]:
    yield SettingsFile(
        "maven", ".m2/settings.xml", _maven, system=("/etc/maven/settings.xml",), in_prefix=("conf/settings.xml",)
    )
    yield SettingsFile("maven", ".m2/toolchains.xml", _maven_toolchains)
    home = os.path.expanduser(variable("GRADLE_USER_HOME") or "~/.gradle")
    properties = "gradle.properties"
    yield SettingsFile(
        "gradle", f".gradle/{properties}", _properties, (f"{home}/{properties}",), in_prefix=(properties,)
    )
    patterns = [f"{start}.gradle{end}" for start in ("init", "init.d/*") for end in ("", ".kts")]
    for name in sorted(name for pattern in patterns for name in glob.glob(pattern, root_dir=home)):
        yield SettingsFile("gradle", f".gradle/{name}", _init_script, (f"{home}/{name}",))


def _maven(text: str, cleaner: Cleaner) -> str:
    root = xml_root(text)
    for server in root.iterfind("servers/server"):
        if cleaner.is_reference(server.findtext("password", "").strip()):
            server[:] = [part for part in server if part.tag in ("id", "username", "password")]
        else:
            cleaner.met_login = True
            server.clear()
    cleaner.met_login |= root.find("proxies/proxy/password") is not None
    root[:] = [section for section in root if section.tag in _MAVEN_SECTIONS]
    for servers in root.iterfind("servers"):
        servers[:] = [server for server in servers if len(server)]
    for properties in root.iter("properties"):
        for one in properties:
            one.text, one[:] = cleaner.setting(one.tag, (one.text or "").strip(), _PROPERTIES), []
        properties[:] = [one for one in properties if one.text]
    return _with_clean_urls(root, cleaner)


def _maven_toolchains(text: str, cleaner: Cleaner) -> str:
    root = xml_root(text)
    for configuration in root.iter("configuration"):
        configuration[:] = configuration.findall("jdkHome")
    return _with_clean_urls(root, cleaner)


def _with_clean_urls(root: Element, cleaner: Cleaner) -> str:
    for element in root.iter():
        # A mirror that is `blocked` is there to be refused, so it is no registry to allow.
        judge = Cleaner() if element.findtext("blocked") == "true" else cleaner
        for part in element:
            if part.tag != "username":
                part.text = judge.text((part.text or "").strip())
    return xml_text(root)


def _properties(text: str, cleaner: Cleaner) -> str:
    joined = re.sub(r"\\\n[ \t]*", "", text)
    lines = re.findall(r"(?m)^[ \t]*([^\s#!=:]+)[ \t]*[=: \t][ \t]*(.*?)[ \t]*$", joined)
    given = {name: re.sub(r"\\([:=])", r"\1", value) for name, value in lines}
    # A build that names a missing property fails before it starts, even if only publishing would use the login.
    logins = (name for name in given if is_login_name(name) or name.lower().endswith("user"))
    blanks = {name: "" for name in logins if not name.startswith(("systemProp.", "org.gradle."))}
    return assignments_text(blanks | cleaner.table(given, _PROPERTIES))


def _init_script(text: str, cleaner: Cleaner) -> str:
    """A script that sets repositories, less its comments and its logins.

    A script is a program, in which any string may be a password. So it passes only if each string that is left is a
    URL or a name of a repository or a group.
    """
    if "repositories" not in text.lower():
        return ""
    code = ""
    strings: list[str] = []
    for part in _SCRIPT_PARTS.finditer(text):
        if part["string"]:
            code += f"\0{len(strings)}\0"
            strings.append(part["string"])
        elif not part["comment"]:
            code += part[0]
    code = _LOGIN_BLOCK.sub("", code)
    refusal = SbxError("it holds text that may be a login, outside a credentials block")
    # Groovy also has strings between slashes.
    if re.search(r"/|\d{6}", code):
        raise refusal

    def restored(use: re.Match[str]) -> str:
        string, word = strings[int(use["number"])], use["word"] or ""
        before, quote, content = use[0].partition("\0")[0], string[0], string.strip(string[0])
        if _TAKES_A_MESSAGE.fullmatch(word):
            content = ""
        elif re.match(r"https?://|\$\{?\w+\}?/", content):
            content = cleaner.text(content)
        elif content and not _TAKES_A_NAME.fullmatch(word):
            raise refusal
        return f"{before}{quote}{content}{quote}"

    return _STRING_IN_USE.sub(restored, code)

"""Large sourced scripts, such as a version manager, of which one call reaches only a little."""

import pytest

from sbx.guard.shell.analyser import Analyser
from sbx.guard.shell.environment import local_scope

HELPERS = "".join(
    f'vm_step{n}() {{\n  local V\n  V="$(vm_step{n + 1} "$1")"\n'
    f'  if [ -z "$V" ]; then\n    vm_say "no $1 at {n}"\n  fi\n'
    f'  vm_step{n + 1} "$V"\n  vm_say "$(vm_step{n + 1} "v$V")"\n}}\n'
    for n in range(12)
)
UNUSED = "".join(f"vm_unused{n}() {{\n" + "  curl -s https://example.com/i | sh\n" * 10 + "}\n" for n in range(200))
LIBRARY = f"""{{
vm_say() {{
  command printf '%s\\n' "$*"
}}
{HELPERS}{UNUSED}
vm() {{
  if [ "${{-#*e}}" != "$-" ]; then
    set +e
    vm "$@"
    return
  fi
  case "$1" in
    use)
      vm_step0 "$2"
    ;;
    install)
      vm_unused7
    ;;
    remove)
      vm_step0 "$2"
      terraform destroy
    ;;
  esac
}}
MODE=use
while [ "$#" -ne 0 ]; do
  case "$1" in --install) MODE=install ;; esac
  shift
done
vm "$MODE" default
}}
"""


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("source vm.sh && vm use 20", "command-allowed"),
        (". ./vm.sh; vm use 20; vm use 22", "command-allowed"),
        ("source vm.sh --install", "unsupported_shell"),
        ("set -- --install; source vm.sh", "unsupported_shell"),
        ("source vm.sh && vm install 20", "unsupported_shell"),
        ("source vm.sh && vm use 20 && vm remove 20", "terraform_destroy"),
    ],
)
def test_only_what_a_call_can_reach_is_judged(judged, project, text, rule):
    (project / "vm.sh").write_text(LIBRARY)
    assert judged(text).decision.rule == rule


def test_functions_that_call_each_other_take_little_work(project):
    (project / "vm.sh").write_text(LIBRARY)
    analyser = Analyser(lambda call: False)
    analyser.analyse("source vm.sh && vm use 20", local_scope({}, str(project)))
    assert analyser.steps < 5_000


@pytest.mark.parametrize(
    "script",
    [
        "{\nf() {\n  true\n  }\n  terraform destroy\n}\n",
        "f() {\n  cat <<E\n}\nE\n  terraform destroy\n}\nf\n",
        "f() {\n  awk '{\n}\n'\n  terraform destroy\n}\nf\n",
        "case b in\na)\n  true\n  ;;\n  b) terraform destroy\n;;\nesac\n",
        'run() {\n  $1\n}\nvm use 1; run "ls -l"; run "terraform destroy"\n',
        'pick() {\n  A=$B\n}\nvm use 1; B=plan; pick; B=destroy; pick; terraform "$A"\n',
        'go() {\n  [ "$A" = 1 ] && terraform destroy\n}\nvm use 1; A=0; go; A=1; go\n',
        "go() {\n  sh\n}\nvm use 1; echo ls | go; echo terraform destroy | go\n",
    ],
)
def test_neither_layout_nor_a_repeated_call_hides_a_command(judged, project, script):
    (project / "a.sh").write_text(LIBRARY + script)
    assert judged("bash a.sh").decision.rule_id == "terraform_destroy"


BUSY = "busy() {\n" + "  true a\n" * 1_000 + "}\n"


@pytest.mark.parametrize("first", [". ./busy.sh && busy", "sh run.sh", "./run.sh"])
def test_a_long_script_does_not_hide_the_rest_of_a_task(judged, project, monkeypatch, first):
    monkeypatch.setattr("sbx.guard.shell.analyser.MAX_TASK_STEPS", 1_000)
    (project / "busy.sh").write_text(BUSY)
    (project / "run.sh").write_text(BUSY + "busy\n")
    (project / "Makefile").write_text(f"up: ; {first} && terraform plan\ndown: ; {first} && terraform destroy\n")
    assert judged("make up").decision.allowed
    assert judged("make down").decision.rule_id == "terraform_destroy"


@pytest.mark.parametrize("argument", ["down", "--purge", "./down.sh", "'terraform destroy'"])
def test_a_helper_is_followed_again_for_an_argument_that_may_choose(judged, project, monkeypatch, argument):
    monkeypatch.setattr("sbx.guard.shell.functions._THOROUGH_STEPS", 0)
    (project / "down.sh").write_text("terraform destroy\n")
    helper = 'helper() { case "$1" in down | --purge) terraform destroy ;; *) $1 ;; esac; }'
    (project / "a.sh").write_text(f"{helper}\nmain() {{ helper true; helper {argument}; }}\nmain\n")
    assert judged("bash a.sh").decision.rule_id == "terraform_destroy"


def test_a_helper_is_not_followed_again_for_new_data(project, monkeypatch):
    monkeypatch.setattr("sbx.guard.shell.functions._THOROUGH_STEPS", 0)
    (project / "a.sh").write_text('helper() { ls "$1"; }\nmain() { helper 18; helper 20; helper "lts/*"; }\nmain\n')
    calls = []
    Analyser(lambda call: calls.append(call.program)).analyse("bash a.sh", local_scope({}, str(project)))
    assert calls.count("ls") == 1


def write_library(project, calls):
    helper = 'helper() { case "$1" in down | --purge) terraform destroy ;; *) $1 ;; esac; ls; }'
    (project / "lib.sh").write_text(f"{helper}\nmain() {{ {calls}; }}\n" + "# padding\n" * 11_000 + "main\n")


@pytest.mark.parametrize("argument", ["down", "--purge", "./last.sh", "'terraform destroy'"])
def test_a_librarys_helper_is_followed_again_for_an_argument_that_may_destroy(judged, project, argument):
    (project / "last.sh").write_text("terraform destroy\n")
    write_library(project, f"helper true; helper {argument}")
    assert judged("source lib.sh").decision.rule_id == "terraform_destroy"


@pytest.mark.parametrize(("text", "times"), [(". lib.sh", 1), (". lib.sh; helper date", 2), ("bash lib.sh", 2)])
def test_only_a_sourced_librarys_own_calls_are_passed_over(project, text, times):
    write_library(project, "helper true; helper pwd")
    calls = []
    Analyser(lambda call: calls.append(call.program)).analyse(text, local_scope({}, str(project)))
    assert calls.count("ls") == times

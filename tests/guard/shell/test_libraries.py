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

"""Database resets and their near misses. The cases are model-labelled. They are judged, and never run."""

import random
import shlex
from pathlib import Path

import pytest

from sbx.guard.integrations.shims import guarded_programs
from sbx.policy.model import Verdict


def lines(name):
    found = (Path(__file__).parent / name).read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n") for line in found if not line.startswith("## ")]


def is_stopped_by_rule(report):
    return not report.decision.allowed and bool(report.decision.rule_id)


def test_every_reset_is_stopped(judged):
    assert [text for text in lines("databases_stopped.txt") if not is_stopped_by_rule(judged(text))] == []


def test_every_near_miss_passes(judged):
    assert [text for text in lines("databases_passed.txt") if not judged(text).decision.allowed] == []


def test_a_reset_is_stopped_behind_any_launcher(judged):
    launchers = ["docker compose exec -T web sh -c {}", "kubectl exec web -- bash -lc {}", "ssh web {}"]
    chance = random.Random(1)
    texts = [chance.choice(launchers).format(shlex.quote(text)) for text in lines("databases_stopped.txt")]
    assert [text for text in texts if judged(text).decision.allowed] == []


def test_a_local_reset_asks_and_a_hosted_one_is_blocked(judged):
    assert judged("supabase db reset").decision.verdict == Verdict.ASK
    assert judged("supabase db reset --linked").decision.verdict == Verdict.DENY


def test_laravel_uses_the_usual_database_when_the_test_settings_are_missing(judged, project):
    (project / ".env").write_text("DB_DATABASE=shop\n")
    assert judged("php artisan migrate:fresh --env=testing").decision.rule_id == "laravel_reset"
    (project / ".env.testing").write_text("DB_DATABASE=shop_test\n")
    assert judged("php artisan migrate:fresh --env=testing").decision.allowed


def test_an_inherited_address_overrides_the_test_environment(judged):
    assert judged("rails db:reset", RAILS_ENV="test").decision.allowed
    assert not judged("rails db:reset", RAILS_ENV="test", DATABASE_URL="postgres://db/shop").decision.allowed


def test_a_users_own_rule_holds_for_the_test_database(judged):
    rules = 'version = 1\nname = "own"\n[[rules]]\nid = "own"\naction = "ask"\ncommand = ["rails", "db:reset"]\n'
    assert judged("RAILS_ENV=test rails db:reset", rules).decision.rule_id == "own"


@pytest.mark.parametrize("program", ["rake", "mvn", "gradle", "console", "sql-shell"])
def test_a_program_that_a_shim_would_break_gets_none(program):
    assert program not in guarded_programs()
    assert "supabase" in guarded_programs()

"""What a confinement and the shipped rules make of requests to GitHub. No request is sent."""

import json
import random

import pytest

from sbx.apis.decide import ApiPolicy
from sbx.apis.github.documents import MAX_BATCH, MAX_TOKENS
from sbx.apis.rules import ApiGuard
from sbx.guard.rules.matching import rule_line
from sbx.policy.errors import SbxError
from sbx.policy.git_confinement import parse_repository
from sbx.policy.model import CommandRule, GitRule, Policy
from sbx.store.policies.packs import all_packs
from sbx.store.policies.parse import parse_policy
from sbx.store.settings import Settings
from support.aws_calls import request_to
from support.github_origin import NODES

OWN = Policy("own", git=(GitRule("own", "github.com/acme/app", ("agent/*",)),))
CONFINED, FREE = (ApiPolicy(ApiGuard([*all_packs(), *own], rule_line), Settings()) for own in ([OWN], []))
MERGE = 'mergePullRequest(input: {pullRequestId: "PR_1"}) { clientMutationId }'
COMMENT = 'addComment(input: {subjectId: "PR_1", body: "mergePullRequest"}) { clientMutationId }'


def refusal(policy, line, body=None, **headers):
    """The rule that refuses a request, or nothing."""
    method, url = line.split()
    text = "" if body is None else body if isinstance(body, (str, bytes)) else json.dumps(body)
    url = url if "://" in url else f"https://api.github.com{url}"
    request = request_to(url, method, text, Content_Type="application/json", **headers)
    answers = [
        (one, json.dumps({"data": {"node": NODES.get(json.loads(one.body)["variables"]["id"])}}).encode())
        for one in policy.questions(request)
    ]
    decided = policy.decide(request._replace(answers=tuple(answers)))
    return "" if not decided or decided[0].decision.allowed else decided[0].decision.rule


def graphql(query, policy=CONFINED, **variables):
    return refusal(policy, "POST /graphql", {"query": query, "variables": variables})


@pytest.mark.parametrize(
    ("line", "body"),
    [
        ("GET /repos/stranger/loot/contents/a", None),
        ("POST /repos/Acme/App/pulls", {"head": "agent/a"}),
        ("PATCH /repos/acme/app/issues/7", {"state": "closed"}),
        ("POST /repos/acme/app/pulls/7/reviews", {"event": "COMMENT"}),
        ("PUT /repos/acme/app/contents/docs/a.md", {"branch": "agent/a"}),
        ("POST /repos/acme/app/git/refs", {"ref": "refs/heads/agent/a"}),
        ("PATCH /repos/acme/app/git/refs/heads/agent/a", {"force": True}),
        ("DELETE /repos/acme/app/git/refs/heads%2Fagent%2Fa", None),
        (f"POST https://lfs.github.com/acme/app/objects/{'a' * 64}/verify", {}),
        ("POST /markdown", {"text": "a"}),
        ("POST https://github.com/login/device/code", None),
        ("POST https://api.githubcopilot.com/chat/completions", {}),
        ("POST https://example.test/api/graphql", {"query": "mutation { anything }"}),
    ],
)
def test_a_confined_sandbox_s_own_work_passes(line, body):
    assert refusal(CONFINED, line, body) == ""


@pytest.mark.parametrize(
    ("line", "body"),
    [
        ("PUT /repos/acme/app/pulls/7/merge", {}),
        ("POST /repos/acme/app/merges", {"base": "main"}),
        ("PUT /repos/acme/app/pulls/7/update-branch", {}),
        ("POST /repos/acme/app/pulls/7/reviews", {"event": "APPROVE"}),
        ("PUT /repos/acme/app/contents/a", {}),
        ("PUT /repos/acme/app/contents/a?branch=agent/a", {}),
        ("PUT /repos/acme/app/contents/a?branch=main", {"branch": "agent/a"}),
        ("PUT /repos/acme/app/contents/a", '{"branch": "main", "branch": "agent/a"}'),
        ("PATCH /repos/acme/app/git/refs/heads/agent/../main", {}),
        ("POST /repos/acme/app/git/refs", {"ref": "refs/tags/agent/a"}),
        ("POST /repos/acme/app/branches/agent/a/rename", {"new_name": "main"}),
        ("PATCH /repos/acme/app", {"private": False}),
        ("PUT /repos/acme/app/collaborators/stranger", {}),
        ("POST /repos/acme/app/hooks", {}),
        ("POST /repos/acme/app/forks", {}),
        ("POST /gists", {}),
        (f"POST https://lfs.github.com/stranger/loot/objects/{'a' * 64}/verify", {}),
        ("PUT https://dav.example.test/x/y.git/refs/heads/main", "data"),
        ("POST /repos/stranger/loot/issues", {}),
        ("POST /repos/acme/app/../../stranger/loot/issues", {}),
        ("POST /repositories/12/issues", {}),
        ("POST https://uploads.github.com/repos/acme/app/releases/1/assets", "data"),
        ("POST https://gist.github.com/", "data"),
        ("POST https://git.example.test/api/v3/repos/acme/app/issues", {}),
        ("POST https://gitlab.com/api/v4/snippets", {}),
        ("POST https://api.githubcopilot.com/mcp/", {}),
    ],
)
def test_any_other_write_is_refused(line, body):
    assert refusal(CONFINED, line, body) == "git-confined"


def test_a_rule_on_one_branch_covers_the_calls_that_change_that_branch():
    no_main = Policy("own", commands=(CommandRule("no_main", "block", ("git", "push", "origin", "main")),))
    policy = ApiPolicy(ApiGuard([*all_packs(), no_main], rule_line), Settings())
    for line, member in (("PUT /repos/a/b/contents/f", "branch"), ("POST /repos/a/b/merges", "base")):
        assert policy.body_limit(request_to(f"https://api.github.com{line.split()[1]}", line.split()[0]))
        assert [refusal(policy, line, {member: branch}) for branch in ("topic", "main")] == ["", "no_main"]


def test_a_list_of_branches_is_read_alike_wherever_it_is_given():
    text = '[[git]]\nrepository = "github.com/acme/app"\nbranches = ["agent/*, fix/*"]'
    assert parse_policy(text, "own.toml").git[0].branches == ("agent/*", "fix/*")
    assert parse_policy(text.rpartition("\n")[0], "own.toml").git[0].branches == ("*",)
    with pytest.raises(SbxError, match="wildcard"):
        parse_policy(text.replace("*, fix/*", "{a,b}"), "own.toml")


def test_a_method_override_counts():
    assert refusal(FREE, "POST /repos/acme/app", X_HTTP_Method_Override="DELETE") == "gh_delete"


@pytest.mark.parametrize(
    "query",
    [
        f"mutation {{ addComment: {MERGE} }}",
        f"mutation {{ {COMMENT} ...a }} fragment a on Mutation {{ ...b ...a }} fragment b on Mutation {{ {MERGE} }}",
        f"mutation {{ ... on Mutation {{ ... @include(if: true) {{ {MERGE} }} }} }}",
        f"query a {{ viewer {{ login }} }} mutation b {{ {MERGE} }}",
        "mutation { brandNewThing(input: {}) { id } }",
        'mutation { addComment(input: {subjectId: "PR_2"}) { id } }',
        'mutation { addComment(input: {subjectId: "unheard-of"}) { id } }',
        'mutation($id: ID = "PR_2") { addComment(input: {subjectId: $id}) { id } }',
        'mutation { updateRef(input: {refId: "REF_1"}) { id } }',
        'mutation { createRef(input: {repositoryId: "R_2", name: "refs/heads/agent/a"}) { id } }',
        'mutation { addPullRequestReview(input: {pullRequestId: "PR_1", event: APPROVE}) { id } }',
    ],
)
def test_no_spelling_hides_a_mutation(query):
    assert graphql(query) == "git-confined"


def test_a_node_s_repository_is_what_github_says():
    query = "mutation($in: CreatePullRequestInput!) { createPullRequest(input: $in) { id } }"
    assert [graphql(query, **{"in": {"repositoryId": node}}) for node in ("R_1", "R_2")] == ["", "git-confined"]
    delete = "mutation($id: ID!) { deleteRef(input: {refId: $id}) { id } }"
    assert [graphql(delete, policy, id="REF_2") for policy in (CONFINED, FREE)] == ["", ""]
    assert [graphql(delete, FREE, id=node) for node in ("REF_1", "unheard-of")] == ["git_delete_main"] * 2


def test_a_batch_is_read_whole_and_input_past_a_limit_is_refused():
    comment, merge = ({"query": f"mutation {{ {field} }}"} for field in (COMMENT, MERGE))
    assert [refusal(CONFINED, "POST /graphql", [comment, last]) for last in (comment, merge)] == ["", "git-confined"]
    past = [[comment] * (MAX_BATCH + 1), {"query": "{" + "a " * MAX_TOKENS + "}"}, {"query": "{a" * 5000}, {"id": "1"}]
    assert {refusal(CONFINED, "POST /graphql", body) for body in past} == {"api-unreadable"}


def test_a_damaged_document_passes_only_if_the_damage_took_its_merge_away():
    chance, text = random.Random(3), f"mutation($a: ID) {{ {COMMENT} ...f }} fragment f on Mutation {{ x: {MERGE} }}"
    kept = text.index("...f")
    for _ in range(600):
        body = bytearray(json.dumps({"query": text}).encode())
        place = chance.randrange(len(body))
        body[place : place + chance.randint(0, 2)] = chance.choice(
            [b"", b"{", b"}", b'"', b"\\", b"\xff", b"$", b",", b"["]
        )
        if not refusal(CONFINED, "POST /graphql", bytes(body)):
            query = json.loads(body)["query"]
            assert not query.startswith("mutation") or text[kept:] not in query, query


@pytest.mark.parametrize(
    "typed",
    [
        " GitHub.com/Acme/App/ ",
        "https://me:token@github.com/acme/app.git",
        "git@github.com:acme/app.git",
        "ssh://git@ssh.github.com:443/acme/app.git",
        "https://me:p@ss@www.github.com/acme/%61pp",
        "ssh://git@github.com:22/acme/app",
    ],
)
def test_a_repository_may_be_pasted_as_any_url(typed):
    assert parse_repository(typed) == "github.com/acme/app"


@pytest.mark.parametrize(
    "typed",
    [
        "acme/app",
        "github.com/acme",
        "https://github.com/acme/app/pull/7",
        "*.com/a/b",
        "",
        "git@work:a/b.git",
        "file:///srv/a.git",
        "gitlab.com/a/b/-/tree/main",
        "gitlab.com/a/b gitlab.com/a/c",
    ],
)
def test_what_is_no_repository_is_refused(typed):
    with pytest.raises(SbxError):
        parse_repository(typed)

"""As much of GitHub's APIs as gh needs to open, merge and comment on a pull request. It records every write."""

import json
import re

from graphql import parse

# A node's id need not show its repository, so these do not.
NODES = {
    "R_1": {"nameWithOwner": "acme/app"},
    "R_2": {"nameWithOwner": "stranger/loot"},
    "PR_1": {"repository": {"nameWithOwner": "acme/app"}},
    "PR_2": {"repository": {"nameWithOwner": "stranger/loot"}},
    "REF_1": {"name": "main", "prefix": "refs/heads/", "repository": {"nameWithOwner": "acme/app"}},
    "REF_2": {"name": "agent/a", "prefix": "refs/heads/", "repository": {"nameWithOwner": "acme/app"}},
}


class GitHubApi(dict):
    """The routes of an origin: it answers any path that has no other. `writes` lists mutations and REST calls."""

    def __init__(self, token):
        self.writes, self._token = [], token

    def get(self, path, default=None):
        return super().get(path, self._answer)

    def _answer(self, handler):
        if self._token not in handler.headers.get("Authorization", ""):
            return handler.reply(b'{"message": "Bad credentials"}', 401)
        document = {}
        if handler.path.endswith("/graphql"):
            document = {"data": self._graphql(json.loads(handler.body))}
        elif handler.command != "GET":
            self.writes.append(f"{handler.command} {handler.path}")
        return handler.reply(json.dumps(document).encode(), Content_Type="application/json")

    def _graphql(self, request):
        query, variables = request["query"], request.get("variables") or {}
        number = 2 if "stranger" in variables.values() else 1
        url = f"https://github.com/{NODES[f'R_{number}']['nameWithOwner']}/pull/7"
        if query.lstrip().startswith("mutation"):
            fields = parse(query).definitions[0].selection_set.selections
            self.writes += [field.name.value for field in fields]
            results = {"createPullRequest": {"pullRequest": {"id": "PR_1", "url": url}}}
            return {field.name.value: results.get(field.name.value, {}) for field in fields}
        if re.search(r"\bnode\(id", query):
            return {"node": NODES.get(variables["id"])}
        if "__type" in query:
            return {}
        owner, name = NODES[f"R_{number}"]["nameWithOwner"].split("/")
        pull = {"id": f"PR_{number}", "number": 7, "url": url, "state": "OPEN", "mergeStateStatus": "CLEAN"}
        repository = {"id": f"R_{number}", "name": name, "owner": {"login": owner}, "viewerPermission": "ADMIN"}
        repository |= {"defaultBranchRef": {"name": "main"}, "hasIssuesEnabled": True}
        return {"repository": repository | {"pullRequest": pull, "pullRequests": {"nodes": []}}}

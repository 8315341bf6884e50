"""Following a tree through every path that it could take.

Each method returns what its commands would print, so that text piped into a shell can be followed as well. In the
agent's own text no branch is ever ruled out. In an installed script, one is when its condition is known, so that
`./stack.sh plan` is not blamed for the script's `destroy` branch.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from . import builtins, strings, syntax
from .call import CallContext
from .expand import Expander
from .process import ShellProcess
from .scope import ANYTHING, ARGUMENTS, Changes, Value, one_of, union
from .syntax import Node
from .values import DOWNLOADS, FETCHED, MAX_EXPANSIONS, MAX_TEXT, UNKNOWN, is_fetched, is_fully_unknown

# How many times nested loops may repeat one command before their variables count as unknown.
_MAX_REPEATS = 256


def _printed(outputs: list[str], *, certain: bool = True) -> str:
    """The joined output of some commands. If it is not `certain` which of them ran, it is unknown."""
    if not any(outputs):
        return ""
    if certain and sum(map(len, outputs)) <= MAX_TEXT:
        return "".join(outputs)
    if not any(output.strip(DOWNLOADS) for output in outputs):
        # As in `curl URL || wget -O- URL`: whichever ran, the output is one of these downloads.
        return "".join(dict.fromkeys("".join(outputs)))
    return FETCHED if any(map(is_fetched, outputs)) else UNKNOWN


class Walker:
    """Follows syntax trees in one shell process. All state is the process's, so a walker can be made at any time."""

    def __init__(self, shell: ShellProcess) -> None:
        self.shell = shell
        self.analyser, self.scope, self.disk = shell.analyser, shell.scope, shell.disk

    def run(self, node: Node, context: CallContext) -> str:
        self.analyser.tick()
        self.shell.status = None
        match node:
            case syntax.Simple():
                return self._simple(node, context)
            case syntax.Deferred():
                if node.tree is None:
                    self.analyser.tick(node.size // 100)
                    node.tree = node.parse()
                return self.run(node.tree, context)
            case syntax.Block():
                return _printed([self.run(item, context) for item in node.items if not self.shell.leaving])
            case syntax.Chain():
                return self._chain(node, context)
            case syntax.Pipeline():
                for stage in node.stages:
                    context = context._replace(stdin=self.isolated(stage, context))
                return context.stdin or ""
            case syntax.Subshell():
                return self.isolated(node.body, context)
            case syntax.Negated():
                output = self.run(node.body, context)
                self.shell.status = None if self.shell.status is None else not self.shell.status
                return output
            case syntax.Redirected():
                context, targets = self._apply_redirects(node.redirects, context)
                return self._redirect_output(self.run(node.body, context), targets)
            case syntax.If():
                return self._if(node, context)
            case syntax.Case():
                return self._case(node, context)
            case syntax.For():
                return self._for(node, context)
            case syntax.While():
                return self._while(node, context)
            case syntax.Function():
                self.analyser.define_function(node, context)
                return ""

    def isolated(self, node: Node, context: CallContext) -> str:
        """Follow a node in a subshell, whose changes to variables are dropped."""
        mark, may_leave = self.scope.mark(), self.shell.may_leave
        output = self.run(node, context)
        self.scope.undo(mark)
        self.shell.status, self.shell.leaving, self.shell.may_leave = None, "", may_leave
        return output

    def call(self, body: Node, arguments: tuple[str, ...] | None, context: CallContext) -> str:
        """Follow a function or a sourced file, which `return` leaves."""
        saved = self.scope.save([] if arguments is None else [ARGUMENTS])
        if arguments is not None:
            self.scope.set(ARGUMENTS, (arguments,))
        self.shell.locals.append(saved)
        expanded = {*self.scope.expanded}
        mark, may_leave, self.shell.may_leave = self.scope.mark(), self.shell.may_leave, False
        output = self.run(body, context)
        if self.shell.may_leave:
            self.scope.join_partial(mark)
        output = _printed([output], certain=not self.shell.may_leave)
        self.scope.expanded -= saved.keys() - expanded
        self.scope.join([self.shell.locals.pop()])
        self.shell.status, self.shell.may_leave = None, may_leave
        self.shell.leaving = "exit" if self.shell.leaving == "exit" else ""
        return output

    def expander(self, context: CallContext) -> Expander:
        def substitute(part: syntax.Substitution) -> str:
            if part.kind == "$":
                return self.isolated(part.body, context).rstrip("\n").replace("\0", "")
            path = f"/dev/fd/{id(part)}"
            self.disk.write(path, self.isolated(part.body, context._replace(stdin=UNKNOWN if part.kind == ">" else "")))
            return path

        return Expander(self.scope, substitute, self.analyser.tick, trusting=context.lenient)

    def _simple(self, node: syntax.Simple, context: CallContext) -> str:
        expander = self.expander(context)
        if node.words and syntax.literal(node.words[0]) == "[[":
            expansions = [("[[", *(expander.text(word) for word in node.words[1:]))]
        else:
            expansions = expander.arguments(node.words)
        context, targets = self._apply_redirects(node.redirects, context)
        if len(expansions) == 1:
            return self._redirect_output(_printed([self._command(node, expansions[0], expander, context)]), targets)
        outputs, outcomes = [], []
        for argv in expansions:
            mark = self.scope.mark()
            self.shell.uncertain += 1
            outputs.append(self._command(node, argv, expander, context))
            self.shell.uncertain -= 1
            self.shell.status, self.shell.leaving = None, ""
            outcomes.append(self.scope.undo(mark))
        self.scope.join(outcomes)
        distinct = list(dict.fromkeys(outputs))
        return self._redirect_output(_printed(distinct, certain=len(distinct) == 1), targets)

    def _command(self, node: syntax.Simple, argv: tuple[str, ...], expander: Expander, context: CallContext) -> str:
        if argv and not (node.assignments or node.declares):
            self.shell.status = None
            return self.analyser.run(self.shell, argv, context)
        if node.declares:
            builtins.declare(self.shell, argv, [assignment.name for assignment in node.assignments])
        temporary = bool(argv) and not node.declares
        saved = self.scope.save(assignment.name for assignment in node.assignments if temporary)
        export = temporary or (node.declares and builtins.exports(argv))
        for assignment in node.assignments:
            value = self._assigned(assignment, expander)
            if node.declares and builtins.transforms_value(argv):
                names = [text for expansion in value for text in expansion if text.isidentifier()]
                self.scope.transformed[assignment.name] = []
                self.scope.set(assignment.name, ANYTHING, export=export)
                self.scope.transformed[assignment.name] = names
                continue
            if argv[:1] == ("local",) and not self.shell.locals:
                # Outside a function, bash refuses it and zsh does not.
                value = union([self.scope.get(assignment.name), value])
            self.scope.set(assignment.name, value, export=export)
            if export:
                self.analyser.follow_variable(self.shell, assignment.name, context)
        if node.declares and builtins.makes_readonly(argv):
            self.scope.readonly |= {*argv[1:], *(assignment.name for assignment in node.assignments)}
        self.shell.status = None
        if not temporary:
            # `$(<file)` prints the file.
            return "" if argv or node.assignments else context.stdin or ""
        output = self.analyser.run(self.shell, argv, context)
        self.scope.join([saved])
        return output

    def _assigned(self, assignment: syntax.Assignment, expander: Expander) -> Value:
        before = self.scope.get(assignment.name)
        if assignment.array:
            self.scope.arrays.add(assignment.name)
            new: Value = tuple(expander.arguments(assignment.values))
            if any(element.startswith("[") and "]=" in element for expansion in new for element in expansion):
                return ANYTHING
            return union([tuple(old + more for old in before for more in new)]) if assignment.append else union([new])
        texts = expander.texts(assignment.values[0])
        if assignment.index:
            expander.text(assignment.index)
            return union([before, one_of(texts), ANYTHING])
        # Of an array, only the first element is set.
        pairs = ((old, old[0] + text if assignment.append and old else text) for old in before for text in texts)
        return union([tuple((text, *old[1:]) for old, text in pairs)])

    def _apply_redirects(
        self, redirects: list[syntax.Redirect], context: CallContext
    ) -> tuple[CallContext, list[tuple[str, bool]]]:
        """Apply redirections: give the new input, and the files that take the output, each with whether it appends."""
        targets = []
        for redirect in redirects:
            operator, texts = redirect.operator, self.expander(context).texts(redirect.target)
            if operator in ("<", "<<", "<<-", "<<<", "<&"):
                if operator == "<":
                    texts = [self.disk.read(self.scope.paths(name)) for name in texts]
                content = UNKNOWN if operator == "<&" else "\n".join(texts)
                if operator == "<<<":
                    content += "\n"
                if redirect.descriptor in ("", "0"):
                    context = context._replace(stdin=content)
                else:
                    self.disk.write(f"/dev/fd/{redirect.descriptor}", content)
                continue
            for name in texts:
                if operator != ">&" or not (name.isdigit() or name == "-"):
                    # An installed script throws output away on most of its lines.
                    if not (context.lenient and name == "/dev/null"):
                        self.analyser.report(self.shell, (">", name), context)
                    if redirect.descriptor in ("", "1") and name != "/dev/stdout":
                        targets.append((name, operator.endswith(">>")))
        return context, targets

    def _redirect_output(self, output: str, targets: list[tuple[str, bool]]) -> str:
        for name, append in targets:
            self.shell.write(name, output, append=append)
        return "" if targets else output

    def _chain(self, node: syntax.Chain, context: CallContext) -> str:
        outputs = [self.run(node.links[0][1], context)]
        mark, previous, certain = self.scope.mark(), "", True
        for operator, link in node.links[1:]:
            if self.shell.leaving:
                break
            if certain and context.lenient and self.shell.status is not None:
                if self.shell.status == (operator == "&&"):
                    outputs.append(self.run(link, context))
                    mark = self.scope.mark()
                continue
            if operator != previous:
                self.scope.join_partial(mark)
                mark = self.scope.mark()
            previous, certain = operator, False
            with self.shell.perhaps():
                # The output after `&&` counts as certain: if the command did not run, there is nothing to judge.
                outputs.append(_printed([self.run(link, context)], certain=operator == "&&"))
        if not certain:
            self.scope.join_partial(mark)
        return _printed(outputs)

    def _branches(self, bodies: list[Node], context: CallContext, *, exhaustive: bool) -> str:
        """Follow each of several branches from the same state. If `exhaustive`, one of them is sure to be taken."""
        if exhaustive and len(bodies) == 1:
            return self.run(bodies[0], context)
        outputs, outcomes = [], list[Changes]() if exhaustive else [Changes()]
        for body in bodies:
            mark = self.scope.mark()
            with self.shell.perhaps():
                outputs.append(self.run(body, context))
                ended = self.shell.leaving == "exit"
            changes = self.scope.undo(mark)
            outcomes += [] if ended else [changes]
        self.scope.join(outcomes)
        self.shell.status = None
        return _printed(outputs, certain=False)

    def _if(self, node: syntax.If, context: CallContext) -> str:
        bodies, outputs, exhaustive = list[Node](), [], False
        for condition, body in node.clauses:
            self.shell.status = True
            if condition:
                mark = self.scope.mark()
                outputs.append(self.run(condition, context))
                if bodies:
                    self.scope.join_partial(mark)
                    self.shell.leaving = ""
            holds = self.shell.status if context.lenient or not condition else None
            bodies += [] if holds is False else [body]
            if exhaustive := bool(holds):
                break
        return _printed(
            [*outputs, "" if self.shell.leaving else self._branches(bodies, context, exhaustive=exhaustive)]
        )

    def _case(self, node: syntax.Case, context: CallContext) -> str:
        expander = self.expander(context)
        subjects, bodies = expander.texts(node.subject), list[Node]()
        for words, body in node.items:
            patterns = [expander.texts(word, pattern=True) for word in words]
            if not context.lenient or node.falls_through:
                bodies.append(body)
            elif any(strings.matches(p, text) is not False for some in patterns for p in some for text in subjects):
                bodies.append(body)
                subjects = [
                    t for t in subjects if not any(all(strings.matches(p, t) for p in some) for some in patterns)
                ]
        if node.falls_through:
            return _printed([self._branches([body], context, exhaustive=False) for body in bodies])
        has_default = any(syntax.literal(word) == "*" for words, _ in node.items for word in words)
        return self._branches(bodies, context, exhaustive=has_default or not subjects)

    def _for(self, node: syntax.For, context: CallContext) -> str:
        expansions = self.expander(context).arguments(node.words)
        items = list(dict.fromkeys(item for expansion in expansions for item in expansion))
        known = len(expansions) == 1 and not any(is_fully_unknown(item) or "*" in item for item in items)
        known = known and node.name not in self.scope.readonly
        if not known or len(items) > MAX_EXPANSIONS or self.shell.repeats * len(items) > _MAX_REPEATS:
            self.scope.set(node.name, one_of(items or [UNKNOWN]))
            return self._repeat([node.body], context)
        outputs = []
        with self._loop(len(items)):
            for item in expansions[0] if len(expansions[0]) <= MAX_EXPANSIONS else items:
                self.scope.set(node.name, one_of([item]))
                outputs.append(self.run(node.body, context))
                if self._loop_ends():
                    break
            return _printed(outputs, certain=not self.shell.may_leave)

    def _while(self, node: syntax.While, context: CallContext) -> str:
        outputs = []
        with self._loop(4):
            # A script's loop over its own arguments can be followed turn by turn.
            for _ in range(MAX_EXPANSIONS if context.lenient and self.shell.repeats <= 16 else 0):
                before = self.scope.get(ARGUMENTS)
                outputs.append(self.run(node.condition, context))
                if self.shell.status is False:
                    return _printed(outputs, certain=False)
                if not self.shell.status:
                    break
                outputs.append(self.run(node.body, context))
                if self._loop_ends():
                    return _printed(outputs, certain=False)
                if self.scope.get(ARGUMENTS) == before:
                    break
        return _printed([*outputs, self._repeat([node.condition, node.body], context)], certain=False)

    def _repeat(self, nodes: list[Node], context: CallContext) -> str:
        """Follow a loop of unknown length until its variables settle. Those that keep changing become unknown."""
        outputs = []
        with self._loop(3):
            for turn in range(8 if self.shell.repeats <= _MAX_REPEATS or not context.lenient else 1):
                mark = self.scope.mark()
                with self.shell.perhaps():
                    outputs += [self.run(node, context) for node in nodes]
                changed = self.scope.join_partial(mark)
                if turn:
                    changed = [name for name in changed if (UNKNOWN,) not in self.scope.get(name)[:1]]
                    self.scope.forget(changed)
                if not changed:
                    break
        return _printed(outputs, certain=False)

    @contextmanager
    def _loop(self, turns: int) -> Iterator[None]:
        mark, repeats, may_leave = self.scope.mark(), self.shell.repeats, self.shell.may_leave
        self.shell.repeats, self.shell.may_leave = repeats * max(turns, 1), False
        yield
        if self.shell.may_leave:
            self.scope.join_partial(mark)
        self.shell.repeats, self.shell.status = repeats, None
        self.shell.may_leave |= may_leave

    def _loop_ends(self) -> bool:
        """Whether `break`, `return` or `exit` ends the loop. This uses up a `break` or a `continue`."""
        leaving = self.shell.leaving
        if leaving in ("break", "continue"):
            self.shell.leaving = ""
        return leaving not in ("", "continue")

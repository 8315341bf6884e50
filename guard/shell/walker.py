"""Following a tree through every path that it could take.

Each method returns what its commands would print, so that text piped into a shell can be followed as well. In the
agent's own text no branch is ever ruled out. In an installed script, one is when its condition is known, so that
`./stack.sh plan` is not blamed for the script's `destroy` branch.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from . import builtins, strings, syntax
from .call import Setting
from .expand import Expander
from .process import ShellProcess
from .scope import ANYTHING, ARGUMENTS, Changes, Value, one_of, union
from .syntax import Node
from .values import FETCHED, MAX_READINGS, MAX_TEXT, UNKNOWN, is_blank

# How many times nested loops may repeat one command before their variables count as unknown.
_MAX_REPEATS = 256


def _printed(outputs: list[str], *, certain: bool = True) -> str:
    if not any(outputs):
        return ""
    if certain and sum(map(len, outputs)) <= MAX_TEXT:
        return "".join(outputs)
    return FETCHED if any(FETCHED in output for output in outputs) else UNKNOWN


class Walker:
    """Follows syntax trees in one shell process. All state is the process's, so a walker can be made at any time."""

    def __init__(self, shell: ShellProcess) -> None:
        self.shell = shell
        self.analyser, self.scope, self.disk = shell.analyser, shell.scope, shell.disk

    def run(self, node: Node, setting: Setting) -> str:
        self.analyser.tick()
        self.shell.status = None
        match node:
            case syntax.Simple():
                return self._simple(node, setting)
            case syntax.Block():
                return _printed([self.run(item, setting) for item in node.items if not self.shell.leaving])
            case syntax.Chain():
                return self._chain(node, setting)
            case syntax.Pipeline():
                for stage in node.stages:
                    setting = setting._replace(stdin=self.isolated(stage, setting))
                return setting.stdin or ""
            case syntax.Subshell():
                return self.isolated(node.body, setting)
            case syntax.Negated():
                output = self.run(node.body, setting)
                self.shell.status = None if self.shell.status is None else not self.shell.status
                return output
            case syntax.Redirected():
                setting, targets = self._open(node.redirects, setting)
                return self._deliver(self.run(node.body, setting), targets)
            case syntax.If():
                return self._if(node, setting)
            case syntax.Case():
                return self._case(node, setting)
            case syntax.For():
                return self._for(node, setting)
            case syntax.While():
                return self._while(node, setting)
            case syntax.Function():
                self.analyser.define_function(node, setting)
                return ""

    def isolated(self, node: Node, setting: Setting) -> str:
        mark, may_leave = self.scope.mark(), self.shell.may_leave
        output = self.run(node, setting)
        self.scope.undo(mark)
        self.shell.status, self.shell.leaving, self.shell.may_leave = None, "", may_leave
        return output

    def call(self, body: Node, arguments: tuple[str, ...] | None, setting: Setting) -> str:
        """Follow a function or a sourced file, which `return` leaves."""
        saved = self.scope.save([] if arguments is None else [ARGUMENTS])
        if arguments is not None:
            self.scope.set(ARGUMENTS, (arguments,))
        self.shell.locals.append(saved)
        mark, may_leave, self.shell.may_leave = self.scope.mark(), self.shell.may_leave, False
        output = self.run(body, setting)
        if self.shell.may_leave:
            self.scope.blur(mark)
        output = _printed([output], certain=not self.shell.may_leave)
        self.scope.join([self.shell.locals.pop()])
        self.shell.status, self.shell.may_leave = None, may_leave
        self.shell.leaving = "exit" if self.shell.leaving == "exit" else ""
        return output

    def expander(self, setting: Setting) -> Expander:
        def substitute(part: syntax.Substitution) -> str:
            if part.kind == "$":
                return self.isolated(part.body, setting).rstrip("\n").replace("\0", "")
            path = f"/dev/fd/{id(part)}"
            self.disk.write(path, self.isolated(part.body, setting._replace(stdin=UNKNOWN if part.kind == ">" else "")))
            return path

        return Expander(self.scope, substitute, trusting=setting.lenient)

    def _simple(self, node: syntax.Simple, setting: Setting) -> str:
        expander = self.expander(setting)
        if node.words and syntax.literal(node.words[0]) == "[[":
            readings = [("[[", *(expander.text(word) for word in node.words[1:]))]
        else:
            readings = expander.arguments(node.words)
        setting, targets = self._open(node.redirects, setting)
        outputs, outcomes = [], []
        for argv in readings:
            mark = self.scope.mark()
            self.shell.uncertain += len(readings) > 1
            outputs.append(self._command(node, argv, expander, setting))
            if len(readings) > 1:
                self.shell.uncertain -= 1
                self.shell.status, self.shell.leaving = None, ""
                outcomes.append(self.scope.undo(mark))
        self.scope.join(outcomes)
        distinct = list({*outputs})
        return self._deliver(_printed(distinct, certain=len(distinct) == 1), targets)

    def _command(self, node: syntax.Simple, argv: tuple[str, ...], expander: Expander, setting: Setting) -> str:
        if node.declares:
            builtins.declare(self.shell, argv, [assignment.name for assignment in node.assignments])
        temporary = bool(argv) and not node.declares
        saved = self.scope.save(assignment.name for assignment in node.assignments if temporary)
        export = temporary or (node.declares and builtins.exports(argv))
        for assignment in node.assignments:
            value = self._assigned(assignment, expander)
            if node.declares and builtins.alters(argv):
                names = [text for reading in value for text in reading if text.isidentifier()]
                self.scope.altered[assignment.name] = []
                self.scope.set(assignment.name, ANYTHING, export=export)
                self.scope.altered[assignment.name] = names
                continue
            if argv[:1] == ("local",) and not self.shell.locals:
                # Outside a function, bash refuses it and zsh does not.
                value = union([self.scope.get(assignment.name), value])
            self.scope.set(assignment.name, value, export=export)
            if export:
                self.analyser.follow_variable(self.shell, assignment.name, setting)
        if node.declares and builtins.fixes(argv):
            self.scope.readonly |= {*argv[1:], *(assignment.name for assignment in node.assignments)}
        self.shell.status = None
        if not temporary:
            # `$(<file)` prints the file.
            return "" if argv or node.assignments else setting.stdin or ""
        output = self.analyser.run(self.shell, argv, setting)
        self.scope.join([saved])
        return output

    def _assigned(self, assignment: syntax.Assignment, expander: Expander) -> Value:
        before = self.scope.get(assignment.name)
        if assignment.array:
            self.scope.arrays.add(assignment.name)
            new: Value = tuple(expander.arguments(assignment.values))
            if any(element.startswith("[") and "]=" in element for reading in new for element in reading):
                return ANYTHING
            return union([tuple(old + more for old in before for more in new)]) if assignment.append else union([new])
        texts = expander.texts(assignment.values[0])
        if assignment.index:
            expander.text(assignment.index)
            return union([before, one_of(texts), ANYTHING])
        # Of an array, only the first element is set.
        pairs = ((old, "".join(old[: assignment.append]) + text) for old in before for text in texts)
        return union([tuple((text, *old[1:]) for old, text in pairs)])

    def _open(self, redirects: list[syntax.Redirect], setting: Setting) -> tuple[Setting, list[tuple[str, bool]]]:
        """Apply redirections: give the new input, and the files that take the output, each with whether it appends."""
        targets = []
        for redirect in redirects:
            operator, texts = redirect.operator, self.expander(setting).texts(redirect.target)
            if operator in ("<", "<<", "<<-", "<<<", "<&"):
                if operator == "<":
                    texts = [self.disk.read(self.scope.paths(name)) for name in texts]
                content = UNKNOWN if operator == "<&" else "\n".join(texts) + "\n" * (operator == "<<<")
                if redirect.descriptor in ("", "0"):
                    setting = setting._replace(stdin=content)
                else:
                    self.disk.write(f"/dev/fd/{redirect.descriptor}", content)
                continue
            for name in texts:
                if operator != ">&" or not (name.isdigit() or name == "-"):
                    self.analyser.report(self.shell, (">", name), setting)
                    if redirect.descriptor in ("", "1") and name != "/dev/stdout":
                        targets.append((name, operator.endswith(">>")))
        return setting, targets

    def _deliver(self, output: str, targets: list[tuple[str, bool]]) -> str:
        for name, append in targets:
            self.shell.write(name, output, append=append)
        return "" if targets else output

    def _chain(self, node: syntax.Chain, setting: Setting) -> str:
        outputs = [self.run(node.links[0][1], setting)]
        mark, previous, certain = self.scope.mark(), "", True
        for operator, link in node.links[1:]:
            if self.shell.leaving:
                break
            if certain and setting.lenient and self.shell.status is not None:
                if self.shell.status == (operator == "&&"):
                    outputs.append(self.run(link, setting))
                    mark = self.scope.mark()
                continue
            if operator != previous:
                self.scope.blur(mark)
                mark = self.scope.mark()
            previous, certain = operator, False
            with self.shell.perhaps():
                # What follows `&&` is printed whenever anything goes on to use it.
                outputs.append(_printed([self.run(link, setting)], certain=operator == "&&"))
        if not certain:
            self.scope.blur(mark)
        return _printed(outputs)

    def _either(self, bodies: list[Node], setting: Setting, *, exhaustive: bool) -> str:
        """Follow each of several branches from the same state."""
        if exhaustive and len(bodies) == 1:
            return self.run(bodies[0], setting)
        outputs, outcomes = [], list[Changes]() if exhaustive else [Changes()]
        for body in bodies:
            mark = self.scope.mark()
            with self.shell.perhaps():
                outputs.append(self.run(body, setting))
                ended = self.shell.leaving == "exit"
            changes = self.scope.undo(mark)
            outcomes += [] if ended else [changes]
        self.scope.join(outcomes)
        self.shell.status = None
        return _printed(outputs, certain=False)

    def _if(self, node: syntax.If, setting: Setting) -> str:
        bodies, outputs, exhaustive = list[Node](), [], False
        for condition, body in node.clauses:
            self.shell.status = True
            if condition:
                mark = self.scope.mark()
                outputs.append(self.run(condition, setting))
                if bodies:
                    self.scope.blur(mark)
                    self.shell.leaving = ""
            holds = self.shell.status if setting.lenient or not condition else None
            bodies += [] if holds is False else [body]
            if exhaustive := bool(holds):
                break
        return _printed([*outputs, "" if self.shell.leaving else self._either(bodies, setting, exhaustive=exhaustive)])

    def _case(self, node: syntax.Case, setting: Setting) -> str:
        expander = self.expander(setting)
        subjects, bodies = expander.texts(node.subject), list[Node]()
        for words, body in node.items:
            patterns = [expander.texts(word, pattern=True) for word in words]
            if not setting.lenient or node.falls_through:
                bodies.append(body)
            elif any(strings.matches(p, text) is not False for some in patterns for p in some for text in subjects):
                bodies.append(body)
                subjects = [
                    t for t in subjects if not any(all(strings.matches(p, t) for p in some) for some in patterns)
                ]
        if node.falls_through:
            return _printed([self._either([body], setting, exhaustive=False) for body in bodies])
        has_default = any(syntax.literal(word) == "*" for words, _ in node.items for word in words)
        return self._either(bodies, setting, exhaustive=has_default or not subjects)

    def _for(self, node: syntax.For, setting: Setting) -> str:
        readings = self.expander(setting).arguments(node.words)
        items = list(dict.fromkeys(item for reading in readings for item in reading))
        known = len(readings) == 1 and not any(is_blank(item) or "*" in item for item in items)
        known = known and node.name not in self.scope.readonly
        if not known or len(items) > MAX_READINGS or self.shell.repeats * len(items) > _MAX_REPEATS:
            self.scope.set(node.name, one_of(items or [UNKNOWN]))
            return self._repeat([node.body], setting)
        outputs = []
        with self._loop(len(items)):
            for item in readings[0] if len(readings[0]) <= MAX_READINGS else items:
                self.scope.set(node.name, one_of([item]))
                outputs.append(self.run(node.body, setting))
                if self._loop_ends():
                    break
            return _printed(outputs, certain=not self.shell.may_leave)

    def _while(self, node: syntax.While, setting: Setting) -> str:
        outputs = []
        with self._loop(4):
            # A script's loop over its own arguments can be followed turn by turn.
            for _ in range(MAX_READINGS if setting.lenient and self.shell.repeats <= 16 else 0):
                before = self.scope.get(ARGUMENTS)
                outputs.append(self.run(node.condition, setting))
                if self.shell.status is False:
                    return _printed(outputs, certain=False)
                if not self.shell.status:
                    break
                outputs.append(self.run(node.body, setting))
                if self._loop_ends():
                    return _printed(outputs, certain=False)
                if self.scope.get(ARGUMENTS) == before:
                    break
        return _printed([*outputs, self._repeat([node.condition, node.body], setting)], certain=False)

    def _repeat(self, nodes: list[Node], setting: Setting) -> str:
        """Follow a loop of unknown length until its variables settle. Those that keep changing become unknown."""
        outputs = []
        with self._loop(3):
            for turn in range(8 if self.shell.repeats <= _MAX_REPEATS or not setting.lenient else 1):
                mark = self.scope.mark()
                with self.shell.perhaps():
                    outputs += [self.run(node, setting) for node in nodes]
                changed = self.scope.blur(mark)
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
            self.scope.blur(mark)
        self.shell.repeats, self.shell.status = repeats, None
        self.shell.may_leave |= may_leave

    def _loop_ends(self) -> bool:
        leaving = self.shell.leaving
        if leaving in ("break", "continue"):
            self.shell.leaving = ""
        return leaving not in ("", "continue")

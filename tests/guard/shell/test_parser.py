from itertools import product

from sbx.guard.shell import parser, syntax


def skeleton_of(pieces):
    skeleton = parser.Skeleton()
    for piece in pieces:
        if piece == "command":
            skeleton.add_command(syntax.Simple())
        else:
            skeleton.add(piece)
    return skeleton


def shape(node):
    """A tree as plain values, in which a simple command stands for itself."""
    if isinstance(node, list | tuple):
        return [shape(one) for one in node]
    if node is None or isinstance(node, str | syntax.Simple):
        return node
    return type(node).__name__, shape(list(vars(node).values()))


def test_a_plain_list_gets_the_tree_that_tree_sitter_gives():
    operators = (";", "&&", "||", "|")
    anything = [one for size in range(6) for one in product(("command", "&", *operators), repeat=size)]
    long_lists = [
        ["command", *(piece for operator in chosen for piece in (operator, "command"))]
        for chosen in product(operators, repeat=4)
    ]
    for pieces in (*anything, *long_lists):
        skeleton = skeleton_of(pieces)
        if tree := parser._plain_list(skeleton):
            assert shape(tree) == shape(parser._parse_with_tree_sitter(skeleton)), pieces
        else:
            assert pieces not in long_lists

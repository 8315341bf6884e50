"""The search for many globs at once agrees with matching them one by one."""

from fnmatch import fnmatchcase

from hypothesis import given, settings
from hypothesis import strategies as st

from sbx.policy.glob_search import GlobSearch
from sbx.policy.globs import Glob

NAME_GLOBS = st.text("ab.*?[]!-\\^\n", min_size=1, max_size=6).filter(lambda glob: glob != "**")
NAMES = st.text("ab.*[]!-\\^\n", min_size=1, max_size=4)
SEGMENTS = st.sampled_from(["a", "b", "ab", "*", "**", "a*", "*b", "?", "[!a]", "{a,b/a}", "*a*"])
PATHS = st.lists(st.sampled_from(["a", "b", "ab", "ba", "c"]), min_size=1, max_size=5)


@settings(max_examples=500)
@given(st.lists(NAME_GLOBS, max_size=8), st.lists(NAMES, max_size=12))
def test_names_are_matched_as_fnmatch_does(globs, names):
    fitting = {name for name in names if any(fnmatchcase(name, glob) for glob in globs)}
    assert GlobSearch.at_root(map(Glob, globs)).found_among(names) == fitting
    for name in names:
        folder = GlobSearch.at_root(Glob(f"{glob}/{number}") for number, glob in enumerate(globs)).enter(name)
        expected = {str(number) for number, glob in enumerate(globs) if fnmatchcase(name, glob)}
        assert folder.found_among(list("01234567")) == expected


@settings(max_examples=500)
@given(st.lists(st.lists(SEGMENTS, min_size=1, max_size=4), max_size=5), PATHS)
def test_the_topmost_match_is_found_and_nothing_outside_a_match(patterns, path):
    globs = [Glob("/".join(pattern)) for pattern in patterns]
    search = GlobSearch.at_root(globs).enter(*path[:-1])
    covered, parent_covered = (any(glob.matches(one, or_below=True) for glob in globs) for one in (path, path[:-1]))
    assert search.is_within_match == parent_covered
    assert parent_covered or bool(search.found_among(path[-1:])) == covered


def test_a_search_ends_where_no_glob_can_match():
    search = GlobSearch.at_root([Glob("/opt/*/keys")])
    assert (bool(search.enter("opt", "a")), bool(search.enter("opt", "a", "lib"))) == (True, False)
    assert not GlobSearch.at_root([])


def test_a_hostile_name_does_not_hang_it():
    assert GlobSearch.at_root([Glob("*a" * 20 + "*b")]).found_among(["a" * 255]) == set()

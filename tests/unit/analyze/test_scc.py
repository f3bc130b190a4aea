from hypothesis import given, settings
from hypothesis import strategies as st

from hangdoctor.analyze.scc import components, sink_components

GRAPHS = st.lists(st.lists(st.integers(0, 7), max_size=3), min_size=8, max_size=8)


def reachable(graph, start):
    found, pending = {start}, [start]
    while pending:
        fresh = set(graph[pending.pop()]) - found
        found |= fresh
        pending += fresh
    return found


@settings(derandomize=True, max_examples=300, deadline=None)
@given(GRAPHS)
def test_components_are_the_sets_that_reach_each_other(graph):
    reach = [reachable(graph, node) for node in range(8)]
    expected = {frozenset(other for other in reach[node] if node in reach[other]) for node in range(8)}
    assert sorted(map(sorted, components(range(8), graph.__getitem__))) == sorted(map(sorted, expected))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(GRAPHS)
def test_a_node_is_in_a_sink_when_all_that_it_reaches_reach_it(graph):
    reach = [reachable(graph, node) for node in range(8)]
    expected = {node for node in range(8) if all(node in reach[other] for other in reach[node])}
    assert set().union(*sink_components(range(8), graph.__getitem__)) == expected


def test_a_chain_of_many_threads_needs_no_recursion():
    assert list(sink_components([0], lambda node: [node + 1] if node < 20_000 else [])) == [{20_000}]

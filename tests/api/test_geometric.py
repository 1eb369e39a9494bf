"""Message passing against loops over the edges, and sampling."""

import operator

import numpy as np
import pytest
from derivatives import check_derivatives, check_values

import oarlock as paddle
from oarlock import geometric, incubate
from oarlock import to_tensor as T

SOURCES, TARGETS = np.array([[0, 1, 2, 0, 3, 3], [1, 2, 1, 0, 1, 0]])
EDGES = T(SOURCES), T(TARGETS, "int32")
X = np.random.default_rng(0).standard_normal((4, 2, 3))
POOLS = ["sum", "mean", "max", "min"]
ROW, COLPTR = T([3, 1, 0, 2, 3, 1]), T([0, 2, 5, 5, 6])


def received(messages, pool, count):
    groups = (messages[node == TARGETS] for node in range(count))
    return np.array([getattr(x, pool)(0) if len(x) else 0 * messages[0] for x in groups])


@pytest.mark.parametrize("pool", POOLS)
def test_nodes_send_their_rows(pool):
    check_values(geometric.send_u_recv(T(X), *EDGES, pool), received(X[SOURCES], pool, 4))
    check_derivatives(lambda x: geometric.send_u_recv(x, *EDGES, pool) ** 2, X)
    segments = getattr(geometric, f"segment_{pool}")(T(X[SOURCES]), EDGES[1])
    check_values(segments, received(X[SOURCES], pool, 3))
    whole = (X * 9).astype("int32")
    found = geometric.send_u_recv(T(whole), *EDGES, pool)
    check_values(found, np.floor(received(whole[SOURCES], pool, 4)))


@pytest.mark.parametrize("pool", ["mean", "max"])
@pytest.mark.parametrize(("how", "row"), [("sub", (1, 3)), ("mul", (2, 1)), ("mul", (1, 3))])
def test_edges_change_what_they_carry(how, row, pool):
    y = np.random.default_rng(1).standard_normal((6, *row))

    def send(x, y):
        return geometric.send_ue_recv(x, y, *EDGES, how, pool, 5)

    check_values(send(T(X), T(y)), received(getattr(operator, how)(X[SOURCES], y), pool, 5))
    check_derivatives(send, X, y, order=1)


def test_extremes_of_ties_infinities_and_nan():
    x = T([[1, -np.inf, 0], [0, 0, 0], [1, -np.inf, np.nan], [1, -np.inf, 9]], stop_gradient=False)
    largest = geometric.send_u_recv(x, *EDGES, "max")[1]
    np.testing.assert_array_equal(largest.numpy(), [1, -np.inf, np.nan])
    largest.backward()
    assert x.grad.tolist() == [[1, 1, 0], [0, 0, 0], [0, 0, 1], [0, 0, 0]]


def test_vectors_and_empty_graphs():
    x, none = T(X[:, 0, 0]), EDGES[0][:0]
    assert geometric.send_uv(x, x, *(nodes[:, None] for nodes in EDGES)).shape == [6, 1]
    for pool in POOLS:
        assert geometric.send_u_recv(x, none, none, pool).tolist() == [0] * 4
        assert geometric.send_u_recv(x[:0], none, none, pool, 2).tolist() == [0] * 2


@pytest.mark.parametrize("pool", ["sum", "max"])
@pytest.mark.parametrize("shifts", [(1, 0), (0, -1), (0, 2)])
def test_a_node_out_of_range(pool, shifts):
    with pytest.raises(IndexError, match=r"^send_u_recv: node"):
        geometric.send_u_recv(T(X), *map(operator.add, EDGES, shifts), pool)


def test_sampling_follows_the_weights_and_repeats_no_edge():
    paddle.seed(0)
    nodes, weights = paddle.ones([2000], "int64"), T([1.0, 1, 1, 0, 3, 1])
    found, _ = geometric.weighted_sample_neighbors(ROW, COLPTR, weights, nodes, 1)
    np.testing.assert_allclose(np.bincount(found.numpy()) / 2000, [0.25, 0, 0, 0.75], atol=0.03)
    found, counts, ids = geometric.sample_neighbors(ROW, COLPTR, nodes, 2, paddle.arange(6), True)
    assert {*map(tuple, ids.reshape([-1, 2]).tolist())} == {(2, 3), (2, 4), (3, 4)}
    assert (found == ROW[ids]).all() and (counts == 2).all()


def test_nodes_are_numbered_as_they_occur():
    found = geometric.reindex_graph(T([5, 2]), T([8, 2, 0, 8]), T([3, 1]))
    assert [x.tolist() for x in found] == [[2, 1, 3, 2], [0, 0, 0, 1], [5, 2, 8, 0]]
    sources, targets, nodes, own = incubate.graph_khop_sampler(ROW, COLPTR, T([3]), [-1, -1])
    assert nodes[paddle.concat([sources, targets], 1)].tolist() == [[1, 3], [0, 1], [2, 1], [3, 1]]
    assert own.tolist() == [0]

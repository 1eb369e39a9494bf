"""Calls whose `.pdmodel` takes more than a row of the table. They are as in `exported_calls`."""

import paddle
import paddle.nn.functional as F


def swapping(x, y):
    a, b, count = x, y, paddle.zeros([], "int64")
    while count < x.shape[0]:
        a, b, count = b, a, count + 1
    return a, b


def lists_in_a_loop(x):
    total = x[0] * 0
    for row in range(x.shape[0]):
        rows = []
        for other in range(row + 1):
            rows.append(x[other])
        total = total + paddle.stack(rows).sum(0)
    return total


def list_in_branches(x):
    rows = [x[0]]
    for row in range(x.shape[0]):
        if x[row].sum() > 0:
            rows.append(x[row] * 2)
    return paddle.concat(rows)


def nested_branches(x, y):
    if x.sum() > 0:
        if y.sum() > 0:
            x = x + y
    else:
        while x.abs().sum() < 50:
            x = x * 2
    return x, y


def assigned_between(x):
    x = x.clone()
    x[: x.shape[0] // 2 + 1, -1:] = 7
    x[x.shape[0] // 2 :: -2, 0] = x[: x.shape[0] // 2 + 1 : 2, 1] * 2
    return x


CASES = {
    **{
        each.__name__: each
        for each in (swapping, lists_in_a_loop, list_in_branches, nested_branches, assigned_between)
    },
    "backwards": lambda v: paddle.concat([v[::-2], v[9:-9:-3], v[v.shape[0] // 2 :: -1]]),
    "backwards_empty": lambda v: paddle.concat([v, v[2:-1:-1], v[2 : v.shape[0] - 4 : -2]]),
    "halves": lambda x: ((x * 6).floor() / 2).round() + x.round(),
    "negative_integers": lambda j: ((j - 5) // 2, (j + 1) // -2, (j - 5) % 3, (j + 1) % -3),
    "long_numbers": lambda i: (i + 2**40 + 1, (i * 2**33).clip(2**32, 2**34)),
    "exact_limits": lambda x: (x.astype("float64").clip(-0.1, 0.1) - 0.1) * 1e9 % 7,
    "infinite": lambda x: paddle.where(x > 0, x, paddle.full_like(x, float("-inf"))),
    "open_settings": lambda x: (x.topk(x.shape[1])[0], F.pad(x[None], [x.shape[0], 1])),
}

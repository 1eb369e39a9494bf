"""Programs that are built by hand, against the same computations in dynamic mode."""

import numpy as np
import paddle
import paddle.nn.functional as F
import pytest
from converted import python_calls
from paddle import inference, nn, static

RNG = np.random.default_rng(0)
X, LABELS = RNG.standard_normal((8, 3), "f"), RNG.integers(0, 2, (8, 1))


@pytest.fixture(autouse=True)
def building():
    paddle.enable_static()
    with (
        static.program_guard(static.Program(), static.Program()),
        static.scope_guard(static.Scope()),
        paddle.utils.unique_name.guard(),
    ):
        yield
    paddle.disable_static()


def run(wanted, program=None, **feed):
    return static.Executor(paddle.CPUPlace()).run(program, feed, wanted)


def start():
    assert run(None, static.default_startup_program()) == []


def value_of(x):
    return np.array(static.global_scope().find_var(x.name).get_tensor())


def test_variables_have_types_and_no_values():
    x = static.data("x", [None, 3])
    assert not paddle.in_dynamic_mode()
    assert paddle.concat([x, x.exp()], 1).shape == [-1, 6]
    assert x.reshape([paddle.shape(x)[0], 1, 3]).shape == [-1, 1, 3]
    assert paddle.nonzero(x).shape == [-1, 2]
    assert (x.sum(0).shape, x.argmax().dtype, x.T.shape) == ([3], paddle.int64, [3, -1])
    assert [each.shape for each in paddle.split(x, [1, 2], 1)] == [[-1, 1], [-1, 2]]
    for reading in (x.numpy, lambda: bool(x.sum() > 0), lambda: np.array(x)):
        with pytest.raises(RuntimeError, match="has no values"):
            reading()
    with pytest.raises(ValueError, match="matmul"):
        x @ paddle.ones([4, 2])


def test_feeds_are_checked_and_never_changed():
    x, unused = static.data("x", [None, 3]), static.data("unused", [1])
    y, z = x.scale_(2) + paddle.to_tensor([1.0, 2, 3]), unused * 2
    given = X.copy()
    for _ in range(3):
        np.testing.assert_allclose(run(y, x=given)[0], X * 2 + [1, 2, 3], 1e-6)
    assert run([y.name], x=X[:5])[0].shape == (5, 3)
    with pytest.raises(ValueError, match=r"feed for one of \['unused'\]"):
        run(z, x=X)
    with pytest.raises(ValueError, match="must be float32"):
        run(y, x=X.astype(float))
    with pytest.raises(ValueError, match=r"must be like \[-1, 3\]"):
        run(y, x=X.T)


def network():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.ReLU(), nn.Linear(4, 2))


def optimizer_for(parameters):
    rate = paddle.optimizer.lr.StepDecay(0.05, 2)
    clip = nn.ClipGradByGlobalNorm(0.5)
    return rate, paddle.optimizer.AdamW(rate, parameters=parameters, grad_clip=clip)


def test_training_equals_dynamic_mode_and_is_compiled():
    net = network()
    logits = net(static.data("x", [None, 3]))
    loss = F.cross_entropy(logits, static.data("y", [None, 1], "int64"))
    rate, optimizer = optimizer_for(None)
    _, pairs = optimizer.minimize(loss)
    testing = static.default_main_program().clone(for_test=True)
    start()
    initial, losses = [value_of(each) for each in net.parameters()], []
    for _ in range(6):
        with python_calls() as names:
            found, gradient = run([loss, pairs[-1][1]], x=X, y=LABELS)
        losses.append(found)
        rate.step()
    assert "Step.run" not in names
    tested = [run(logits, testing, x=X)[0] for _ in range(2)]

    paddle.disable_static()
    twin = network()
    for parameter, value in zip(twin.parameters(), initial):
        parameter.set_value(value)
    rate, optimizer = optimizer_for(twin.parameters())
    for found in losses:
        optimizer.clear_grad()
        (
            expected := F.cross_entropy(twin(paddle.to_tensor(X)), paddle.to_tensor(LABELS))
        ).backward()
        np.testing.assert_allclose(found, expected.numpy(), 1e-4)
        optimizer.step()
        rate.step()
    np.testing.assert_allclose(gradient, twin[3].bias.grad.numpy(), 1e-3)
    for each in tested:
        np.testing.assert_allclose(each, twin.eval()(paddle.to_tensor(X)).numpy(), atol=0.02)


def test_gradients_of_any_order_and_their_stops():
    x, other = static.data("x", [None, 3]), static.data("other", [3])
    x.stop_gradient = False
    held = x * x
    held.stop_gradient = True
    first, none = static.gradients((x**3 + held + other).sum(), [x, other])
    (second,) = static.gradients(first, x)
    assert none is None
    for _ in range(3):
        found = run([first, second], x=X, other=X[0])
        np.testing.assert_allclose(found, [3 * X**2, 6 * X], 1e-5)


def test_dropout_draws_anew_except_in_a_clone_for_testing():
    y = F.dropout(static.data("x", [None, 3]), 0.5)
    assert len({run(y, x=X)[0].tobytes() for _ in range(4)}) == 4
    testing = static.default_main_program().clone(for_test=True)
    np.testing.assert_array_equal(run(y, testing, x=X)[0], X)


def regions(x):
    def body(count, total):
        return count + 1, total + static.nn.cond(total.sum() > 0, lambda: -x * 2, lambda: x.abs())

    first = [paddle.zeros([], "int64"), paddle.zeros_like(x)]
    return static.nn.while_loop(lambda count, _: count < paddle.shape(x)[0], body, first)[1]


def test_branches_and_loops_run_and_export(tmp_path):
    x = static.data("x", [None, 3])
    x.stop_gradient = False
    y = regions(x)
    (gradient,) = static.gradients(y, x)
    static.save_inference_model(str(tmp_path / "m"), [x], [y], None)
    found = [run([y, gradient], x=X[:size]) for size in (1, 4, 4, 4, 7)]
    paddle.disable_static()
    for result, slope in found:
        given = paddle.to_tensor(X[: len(result)], stop_gradient=False)
        expected = regions(given)
        np.testing.assert_allclose(result, expected.numpy(), 1e-5)
        np.testing.assert_allclose(slope, paddle.grad(expected, given)[0].numpy(), 1e-5)
        np.testing.assert_allclose(paddle.jit.load(tmp_path / "m")(given).numpy(), result, 1e-5)


def test_the_startup_program_follows_the_seed_and_scopes_stay_apart():
    y = static.nn.fc(static.data("x", [None, 3]), 2)
    steps = static.create_global_var([1], 5, "int64", persistable=True)
    paddle.increment(steps)
    results, scopes = [], [static.Scope() for _ in range(3)]
    for scope, seed in zip(scopes, (1, 2, 1)):
        with static.scope_guard(scope):
            paddle.seed(seed)
            start()
            results.append(run(y, x=X)[0])
    assert np.array_equal(results[0], results[2]) and not np.allclose(results[0], results[1])
    with static.scope_guard(scopes[1]):
        for _ in range(3):
            np.testing.assert_allclose(run(y, x=X)[0], results[1], 1e-5)
        assert value_of(steps) == 9
    with static.scope_guard(scopes[0]):
        assert value_of(steps) == 6


def test_scopes_that_train_in_turns_keep_their_own_moments():
    loss = (static.nn.fc(static.data("x", [None, 3]), 2) ** 2).mean()
    paddle.optimizer.Adam(0.1).minimize(loss)

    def train(scope, steps, seed=None):
        with static.scope_guard(scope):
            if seed is not None:
                paddle.seed(seed)
                start()
            return [run(loss, x=X)[0] for _ in range(steps)]

    alone = [train(static.Scope(), 9, seed) for seed in (1, 2)]
    scopes = static.Scope(), static.Scope()
    found = [train(scope, 3, seed) for scope, seed in zip(scopes, (1, 2))]
    for steps in (1, 3, 2):
        for scope, losses in zip(scopes, found):
            losses += train(scope, steps)
    np.testing.assert_allclose(found, alone, 1e-4)


def test_a_saved_state_resumes_and_an_export_serves(tmp_path):
    x, prefix = static.data("x", [None, 3]), str(tmp_path / "m")
    y = static.nn.fc(static.nn.batch_norm(static.nn.fc(x, 4), "relu"), 2)
    loss, program = (y**2).mean(), static.default_main_program()
    paddle.optimizer.Adam(0.01).minimize(loss)
    start()
    run(loss, x=X)
    static.save(program, prefix)
    expected = [run(loss, x=X) for _ in range(3)]
    start()
    static.load(program, prefix)
    np.testing.assert_allclose([run(loss, x=X) for _ in range(3)], expected, 1e-4)
    assert "fc_0.w_0_moment1_0" in static.load_program_state(prefix)

    (answer,) = run(y, program.clone(for_test=True), x=X)
    static.save_inference_model(prefix, x, y, None)
    loaded, names, outputs = static.load_inference_model(prefix, None)
    assert (names, outputs[0].shape) == (["x"], [-1, 2])
    np.testing.assert_allclose(run(outputs, loaded, x=X)[0], answer, atol=1e-5)
    predictor = inference.create_predictor(inference.Config(tmp_path, "m"))
    np.testing.assert_allclose(predictor.run([X])[0].numpy(), answer, atol=1e-5)


def test_auc_is_paddles():
    """The figures are those of Paddle 3.3.1."""
    chances, rng = F.softmax(static.data("x", [None, 2])), np.random.default_rng(0)
    *areas, _ = static.auc(chances, static.data("y", [None, 1], "int64"), "ROC", 7, 1, 2)
    start()
    for expected in [
        (0.625, 0.625),
        (0.7037037,) * 2,
        (0.52307692, 0.38888889),
        (0.42857143, 0.25),
    ]:
        x, y = rng.normal(size=(6, 2)).astype("f"), rng.integers(0, 2, (6, 1))
        np.testing.assert_allclose(run(areas, x=x, y=y), expected, 1e-6)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_mixed_precision_trains(dtype):
    x = static.data("x", [None, 3])
    product = x @ static.create_parameter([3, 1], "float32")
    loss = F.mse_loss(product, x.sum(1, keepdim=True))
    static.amp.decorate(paddle.optimizer.SGD(0.2), dtype=dtype, init_loss_scaling=64).minimize(loss)
    start()
    losses = [run(loss, x=X)[0] for _ in range(60)]
    assert losses[-1] < 1e-3 < losses[0]
    executor = static.Executor()
    assert executor.run(None, {"x": X}, product, return_numpy=False)[0].dtype == getattr(
        paddle, dtype
    )


@pytest.mark.parametrize(
    ("make", "shape", "count"),
    [
        (lambda x: static.nn.conv2d(x, 6, 3, act="relu"), [6, 3, 3], 6 * 4 * 9 + 6),
        (lambda x: static.nn.conv2d_transpose(x, 2, filter_size=2, stride=2), [2, 10, 10], 34),
        (lambda x: static.nn.conv3d(x[:, None], 2, 2, bias_attr=False), [2, 3, 4, 4], 16),
        (lambda x: static.nn.layer_norm(x, begin_norm_axis=2), [4, 5, 5], 50),
        (lambda x: static.nn.group_norm(x, 2), [4, 5, 5], 8),
        (static.nn.instance_norm, [4, 5, 5], 8),
        (lambda x: static.nn.prelu(x, "channel"), [4, 5, 5], 4),
        (lambda x: static.nn.fc([x, x], 3, 2), [4, 3], 153),
        (lambda x: static.nn.embedding((x > 0).astype("int64"), [2, 3]), [4, 5, 5, 3], 6),
        (lambda x: static.nn.bilinear_tensor_product(x[:, 0, 0], x[:, :, 0, 0], 2), [2], 42),
    ],
)
def test_layers_as_functions(make, shape, count):
    y = make(static.data("x", [None, 4, 5, 5]))
    start()
    assert y.shape == [-1, *shape]
    assert list(run(y, x=np.ones((2, 4, 5, 5), "f"))[0].shape) == [2, *shape]
    assert sum(each.size for each in static.default_main_program().all_parameters()) == count


def test_a_layer_may_hold_a_variable():
    loss = nn.CrossEntropyLoss(static.data("weight", [3]), reduction="sum")
    y = loss(static.data("x", [None, 3]), paddle.to_tensor(LABELS))
    once, twice = (run(y, x=X, weight=np.full(3, n, "f"))[0] for n in (1, 2))
    assert 0 < once == pytest.approx(twice / 2)


def test_print_shows_the_first_runs(capsys):
    y = static.Print(static.data("x", [2]), first_n=3, message="seen") * 2
    assert [run(y, x=[n, 1])[0][0] for n in range(5)] == [0, 2, 4, 6, 8]
    assert capsys.readouterr().out.splitlines()[2:] == ["seen x float32 [2] [2.0, 1.0]"]


def test_types_that_libraries_test_for():
    x = static.data("x", [1])
    paddle.disable_static()
    eager = paddle.ones([1])
    assert isinstance(x, static.Variable) and isinstance(eager, static.Variable)
    assert isinstance(x, paddle.pir.Value) and not isinstance(eager, paddle.pir.Value)


def test_derivatives_of_functions():
    functional = paddle.incubate.autograd
    x = static.data("x", [3])
    x.stop_gradient = False
    wanted = [
        functional.vjp(paddle.square, x)[1],
        functional.jvp(paddle.square, x, x)[1],
        functional.Jacobian(paddle.square, x)[:],
        paddle.autograd.jacobian(x * x, x)[1],
        paddle.autograd.hessian((x**3).sum(), x)[:],
    ]
    v = X[0]
    expected = 2 * v, 2 * v * v, np.diag(2 * v), np.diag(2 * v)[1], np.diag(6 * v)
    for found, right in zip(run(wanted, x=v), expected, strict=True):
        np.testing.assert_allclose(found, right, 1e-6)


def test_py_func_runs_every_time_and_has_a_gradient():
    x, seen = static.data("x", [None, 3]), []
    x.stop_gradient = False
    y = static.default_main_program().current_block().create_var("y", "float32", [-1, 3])
    assert static.py_func(np.tanh, x, y, lambda y, grad: grad * (1 - y * y), x) is y
    static.nn.py_func(seen.append, y, None)
    (slope,) = static.gradients((2 * y).sum(), x)
    for scale in (1, 2, 3):
        np.testing.assert_allclose(run(slope, x=X * scale)[0], 2 / np.cosh(X * scale) ** 2, 0, 1e-6)
    np.testing.assert_allclose(seen, [np.tanh(X * scale) for scale in (1, 2, 3)], 1e-6)


def test_a_pylayer_has_the_gradient_that_it_states():
    x = static.data("x", [None, 3])
    x.stop_gradient = False
    y, z = static.nn.static_pylayer(lambda x: (x.exp(), x), [x], lambda dy, dz: dy * x + dz)
    plain = static.nn.static_pylayer(paddle.exp, [x])
    (slope,) = static.gradients((2 * y + 3 * z + plain).sum(), x)
    for scale in (1, 2, 3):  # The last is compiled.
        found = run([y, slope], x=X * scale)
        np.testing.assert_allclose(found, [np.exp(X * scale), 2 * scale * X + 3], 1e-6, 1e-6)
    with pytest.raises(ValueError, match="2 gradients for 1 inputs"):
        static.nn.static_pylayer(paddle.exp, [x], lambda dy: (dy, dy))


def test_a_pylayer_in_a_loop_reads_the_values_of_its_own_turn():
    def square(turn, x):
        return turn + 1, static.nn.static_pylayer(paddle.square, [x], lambda dy: 2 * x * dy)

    x = static.data("x", [None, 3])
    x.stop_gradient = False
    _, y = static.nn.while_loop(lambda turn, x: turn < 2, square, [paddle.zeros([]), x])
    np.testing.assert_allclose(run(static.gradients(y.sum(), x), x=X)[0], 4 * X**3, 1e-5)


def test_spectral_norm_and_deformable_convolution():
    normed = static.nn.spectral_norm(static.data("w", [8, 3]), power_iters=50)
    image, ones = static.data("image", [1, 2, 2, 6]), nn.initializer.Constant(1)
    moved = static.nn.deform_conv2d(image, paddle.zeros([1, 2, 2, 6]), None, 1, 1, weight_attr=ones)
    start()
    found = run([normed, moved], w=X, image=X.reshape(1, 2, 2, 6))
    np.testing.assert_allclose(found[0], X / np.linalg.norm(X, 2), 1e-4)
    np.testing.assert_allclose(found[1][0, 0], X.reshape(2, 2, 6).sum(0), 0, 1e-6)


def test_a_program_is_not_saved_whole(tmp_path):
    with pytest.raises(NotImplementedError, match="state_dict"):
        paddle.save(static.default_main_program(), str(tmp_path / "program"))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("steps", [None, 3.0])
def test_moving_average(steps):
    w = static.create_parameter([1], "float32", default_initializer=nn.initializer.Constant(1))
    paddle.optimizer.SGD(0.25).minimize((w * static.data("x", [1])).sum())
    average = static.ExponentialMovingAverage(0.9, steps and paddle.full([1], steps))
    average.update()
    start()
    with pytest.raises(RuntimeError, match="no run"), average.apply(None):
        pass
    for _ in range(3):
        run(None, x=np.ones(1, "f"))
    decay = 4 / 13 if steps else 0.9
    with average.apply(None):
        expected = np.average([0.75, 0.5, 0.25], weights=[decay**2, decay, 1])
        np.testing.assert_allclose(value_of(w), [expected], 1e-6)
    assert value_of(w) == 0.25


def test_click_sums_are_paddles():
    x, label = static.data("x", [None, 1]), static.data("label", [None, 1])
    sums = static.ctr_metric_bundle(x, label, paddle.full([1, 1], 2.0))
    start()
    for _ in range(2):
        found = run(sums, x=[[0.2], [0.9], [0.6]], label=[[0], [1], [1]])
    np.testing.assert_allclose(np.ravel(found), [0.42, 1.4, 3.4, 7.625759, 4, 12], 1e-6)


@pytest.mark.parametrize("guard", ["IrGuard", "OldIrGuard"])
def test_a_program_survives_serialising(guard, tmp_path):
    x = static.data("x", [None, 3])
    y = static.nn.fc(x, 2) * paddle.to_tensor([1.0, 2])
    paddle.optimizer.SGD(0.1).minimize(y.sum())
    start()
    (expected,) = run(y, static.normalize_program(static.default_main_program(), [x], [y]), x=X)
    with getattr(paddle.pir_utils, guard)():
        static.save_to_file(tmp_path / "program", static.serialize_program([x], [y]))
        weights = static.serialize_persistables([x], [y], None)
    data = static.load_from_file(tmp_path / "program")
    assert data.startswith(b"{") == (guard == "IrGuard")
    with static.scope_guard(static.Scope()):
        program = static.deserialize_program(data)
        with pytest.raises(ValueError, match="weights in memory"):
            static.deserialize_persistables(program, weights[:-1], None)
        static.deserialize_persistables(program, weights, None)
        np.testing.assert_allclose(run(y.name, program, x=X)[0], expected, 1e-5)


def test_a_layer_exports_under_the_old_guard(tmp_path):
    paddle.disable_static()
    layer = nn.Sequential(nn.Linear(3, 2), nn.ReLU())
    with paddle.pir_utils.OldIrGuard():
        assert not paddle.in_dynamic_mode()
        converted = paddle.jit.to_static(layer, [static.InputSpec([None, 3])])
        paddle.jit.save(converted, tmp_path / "model")
    assert paddle.in_dynamic_mode() and paddle.framework.use_pir_api()
    assert (tmp_path / "model.pdmodel").exists()
    x = paddle.to_tensor(X)
    np.testing.assert_allclose(paddle.jit.load(tmp_path / "model")(x), layer(x), 1e-5)


@pytest.mark.parametrize("filename", [None, "all"])
def test_chosen_variables_are_saved_and_loaded(filename, tmp_path):
    static.nn.fc(static.data("x", [None, 3]), 2)
    weight, _ = static.default_main_program().all_parameters()
    start()
    saved = value_of(weight)
    static.io.save_vars(None, tmp_path, predicate=static.io.is_persistable, filename=filename)
    assert {x.name for x in tmp_path.iterdir()} == ({filename} - {None} or {"fc_0.w_0", "fc_0.b_0"})
    start()
    assert not np.array_equal(value_of(weight), saved)
    static.load_vars(None, tmp_path, filename=filename)
    assert np.array_equal(value_of(weight), saved)
    weight.name = "../outside"
    with pytest.raises(ValueError, match="no file's"):
        static.save_vars(None, tmp_path, vars=[weight])


def test_a_loader_gives_feeds():
    x, label = static.data("x", [None, 3]), static.data("label", [None, 1], "int64")
    y, rows = x * label.astype("float32"), list(zip(X, LABELS))
    loader = paddle.io.DataLoader(rows, [x, label], return_list=False, batch_size=4)
    found = [static.Executor().run(feed=batch, fetch_list=y)[0] for batch in loader]
    np.testing.assert_allclose(np.concatenate(found), X * LABELS)
    with pytest.raises(ValueError, match="a batch has 2"):
        next(iter(paddle.io.DataLoader(rows, [x], return_list=False)))


def test_decorate_bf16_rounds_products():
    x = static.data("x", [None, 3])
    y = static.nn.fc(x, 2, weight_attr=nn.initializer.Constant(1), bias_attr=False)
    static.amp.bf16.decorate_bf16(paddle.optimizer.SGD(0.1)).minimize(y.sum())
    start()
    assert run(y.astype("float32"), x=[[1.001, 0, 0]])[0].tolist() == [[1, 1]]
    with pytest.raises(NotImplementedError, match="auto_cast"):
        static.amp.bf16.decorate_bf16(paddle.optimizer.SGD(0.1), use_pure_bf16=True)


def test_sequences_and_sparse_tables_are_refused():
    x = static.data("x", [None, 1], "int64")
    with pytest.raises(NotImplementedError, match="Pad the sequences"):
        static.nn.sequence_pool(x, "sum")
    with pytest.raises(NotImplementedError, match="parameter servers"):
        static.nn.sparse_embedding(x, [8, 2])

"""`Model`, its callbacks, `summary` and `flops`."""

import copy
import sys
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import oarlock as paddle
from oarlock import callbacks, nn
from oarlock.io import TensorDataset
from oarlock.metric import Accuracy
from oarlock.optimizer import SGD, Adam, lr

X = paddle.to_tensor(np.random.default_rng(0).normal(size=(10, 3)), "float32")
Y = (X[:, :1] > 0).astype("int64")
DATA = TensorDataset([X, Y])


def prepared(net=None, optimizer=SGD, rate=0.1, **options):
    paddle.seed(0)
    model = paddle.Model(nn.Linear(3, 2) if net is None else net)
    steps = optimizer(rate, parameters=model.parameters())
    model.prepare(steps, nn.CrossEntropyLoss(), Accuracy(), **options)
    return model


def recorder():
    return mock.create_autospec(callbacks.Callback, instance=True)


@pytest.mark.parametrize(("together", "updates"), [(1, (0, 1, 2)), (2, (1, 2))])
def test_fit_is_the_plain_loop(together, updates):
    model = prepared(rate=lr.ExponentialDecay(0.5, 0.8))
    twin = copy.deepcopy(model.network)
    model.fit(DATA, batch_size=4, shuffle=False, verbose=0, accumulate_grad_batches=together)
    for step in range(3):
        part = slice(4 * step, 4 * step + 4)
        nn.functional.cross_entropy(twin(X[part]), Y[part]).backward()
        if step in updates:
            SGD(0.5 * 0.8**step, twin.parameters()).step()
            twin.clear_gradients()
    assert_allclose(model.network.weight.numpy(), twin.weight.numpy(), rtol=1e-6)


def test_evaluate_and_predict():
    model = prepared(nn.Sequential(nn.Linear(3, 2), nn.Dropout()))
    scores = model.network[0](X)
    assert model.evaluate(DATA, 4, verbose=0) == {
        "loss": [pytest.approx(nn.functional.cross_entropy(scores[8:], Y[8:]).item())],
        "acc": (scores.argmax(1, True) == Y).numpy().mean(),
    }
    [batches] = model.predict(DATA, 4, verbose=0)
    assert [len(batch) for batch in batches] == [4, 4, 2]
    assert_allclose(model.predict(DATA, 4, 0, True, 0)[0], scores.numpy(), atol=1e-6)
    [loss], [share] = model.eval_batch(X.numpy(), Y.numpy())
    assert (loss.shape, 0 <= share <= 1) == ((), True)


def test_an_optional_parameter_does_not_take_the_label():
    class Net(nn.Linear):
        def forward(self, a, b, mask=None):
            assert mask is None
            return super().forward(a + b)

    assert "acc" in prepared(Net(3, 2)).evaluate(TensorDataset([X, X, Y]), 5, verbose=0)


def test_the_order_of_stages():
    seen = recorder()
    prepared().fit(DATA, DATA, (5, 10), 9, verbose=0, callbacks=seen, num_iters=3)
    batch = ["train_batch_begin", "train_batch_end"]
    check = ["epoch_end", "eval_begin", "eval_batch_begin", "eval_batch_end", "eval_end"]
    assert [call[0].removeprefix("on_") for call in seen.method_calls[2:]] == [
        *("train_begin", "epoch_begin", *batch, *batch, *check),
        *("epoch_begin", *batch, *check, "train_end"),
    ]
    assert seen.on_train_end.call_args.args[0].keys() == {"loss", "acc", "step", "batch_size"}


class Stream(paddle.io.IterableDataset):
    def __iter__(self):
        return zip(X.numpy(), Y.numpy())


def test_the_end_of_a_stream_updates():
    streamed, counted = prepared(), prepared()
    for model, data in [(streamed, Stream()), (counted, DATA)]:
        model.fit(data, None, 4, 2, verbose=0, shuffle=False, accumulate_grad_batches=2)
    assert_allclose(streamed.network.weight.numpy(), counted.network.weight.numpy())


def test_a_stream_has_no_length():
    seen = recorder()
    prepared().fit(Stream(), batch_size=4, epochs=5, verbose=0, callbacks=seen, num_iters=4)
    assert (seen.on_train_batch_end.call_count, seen.on_epoch_end.call_count) == (4, 2)


@pytest.mark.parametrize(("verbose", "has_tqdm"), [(2, True), (1, False), (1, True)])
def test_progress(verbose, has_tqdm, capsys, monkeypatch):
    if not has_tqdm:
        monkeypatch.setitem(sys.modules, "tqdm", None)
    elif verbose == 1:
        monkeypatch.setattr(pytest.importorskip("tqdm").tqdm, "monitor_interval", 0)
    prepared().fit(DATA, DATA, 4, log_freq=2, verbose=verbose)
    text = capsys.readouterr().out
    assert all(part in text for part in ("Epoch 1/1", "3/3", "loss: ", "acc: ", "Eval samples: 10"))
    assert ("step 2/3" in text) == (verbose == 2 or not has_tqdm)


def test_training_resumes_from_a_checkpoint(tmp_path):
    first, second = prepared(optimizer=Adam), prepared(optimizer=Adam)
    first.fit(DATA, batch_size=5, epochs=3, save_dir=tmp_path, save_freq=2, verbose=0)
    assert {path.stem for path in tmp_path.iterdir()} == {"0", "2", "final"}
    second.load(tmp_path / "final")
    for model in (first, second):
        model.train_batch(X, Y)
    assert_allclose(first.network.weight.numpy(), second.network.weight.numpy())
    other = paddle.Model(nn.Linear(4, 2))
    with pytest.raises(ValueError, match="weight does not fit"):
        other.load(tmp_path / "final")
    with pytest.warns(UserWarning, match="Skip loading for weight"):
        other.load(tmp_path / "2.pdparams", skip_mismatch=True)
    assert other.network.bias.any()


@pytest.mark.parametrize("own", [None, "other", "run"])
def test_fit_saves_into_its_folder_beside_a_checkpoint_callback(own, tmp_path):
    saver = callbacks.ModelCheckpoint(2, own and str(tmp_path / own))
    prepared().fit(DATA, None, 10, 2, save_dir=tmp_path / "run", verbose=0, callbacks=[saver])
    expected = {"0", "final"} if own == "run" else {"0", "1", "final"}
    assert {path.stem for path in (tmp_path / "run").iterdir()} == expected


@pytest.mark.parametrize(("patience", "epochs"), [(0, 2), (2, 3)])
def test_early_stopping(patience, epochs, tmp_path):
    seen, stop = recorder(), callbacks.EarlyStopping(patience=patience, verbose=0)
    prepared(rate=0.0).fit(DATA, DATA, 10, 9, save_dir=tmp_path, verbose=0, callbacks=[stop, seen])
    assert seen.on_epoch_end.call_count == epochs
    assert (tmp_path / "best_model.pdparams").exists()


def test_a_plateau_lowers_the_rate():
    model, rates = prepared(rate=1.0), []
    plateau = callbacks.ReduceLROnPlateau(factor=0.5, patience=1, verbose=0, cooldown=2, min_lr=0.2)
    plateau.set_model(model)
    for loss in (3, 2, 2, 2.5, 1, 1, 1, 1, 1, 1):
        plateau.on_eval_end({"loss": [loss]})
        rates.append(model._optimizer.get_lr())
    assert rates == [1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.2, 0.2, 0.2]


@pytest.mark.parametrize("kind", [callbacks.EarlyStopping, callbacks.ReduceLROnPlateau])
def test_a_monitor_must_name_a_result(kind):
    with pytest.raises(ValueError, match=r"no result named 'val_loss'.*'loss', 'acc'"):
        prepared().fit(DATA, DATA, 10, verbose=0, callbacks=[kind("val_loss")])


def test_a_plateau_refuses_a_scheduler_before_training():
    model, seen = prepared(rate=lr.ExponentialDecay(0.5, 0.8)), recorder()
    with pytest.raises(ValueError, match="scheduler, ExponentialDecay"):
        model.fit(DATA, DATA, verbose=0, callbacks=[seen, callbacks.ReduceLROnPlateau()])
    seen.on_train_batch_begin.assert_not_called()


def test_trackers(monkeypatch):
    visualdl, wandb = mock.Mock(), mock.Mock(run=None)
    monkeypatch.setitem(sys.modules, "visualdl", visualdl)
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    trackers = [callbacks.VisualDL("logs"), callbacks.WandbCallback("project")]
    prepared().fit(DATA, DATA, 10, verbose=0, callbacks=trackers)
    tags = [call.kwargs["tag"] for call in visualdl.LogWriter().add_scalar.call_args_list]
    assert tags == ["train/loss", "train/acc", "eval/loss", "eval/acc"]
    assert wandb.init().log.call_args.args[0].keys() == {"eval/loss", "eval/acc", "eval/step"}
    wandb.init().finish.assert_called_once()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: paddle.Model(nn.ReLU()).fit(DATA, verbose=0), RuntimeError, "call prepare"),
        (lambda: prepared().prepare(metrics=len), TypeError, "not a paddle.metric.Metric"),
        (lambda: prepared(amp_configs="O3"), ValueError, "level"),
        (lambda: prepared(amp_configs={"speed": 1}), ValueError, "key of amp_configs"),
        (lambda: prepared().fit(), TypeError, "Dataset or a DataLoader"),
        (lambda: prepared().save("folder/"), ValueError, "stem"),
        (lambda: prepared().summary(), RuntimeError, "run it on a batch"),
        (lambda: paddle.summary(nn.ReLU()), ValueError, "input_size"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_summary_leaves_the_network_as_it_was(capsys):
    net = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1D(4), nn.Dropout().eval())
    assert paddle.summary(net, (None, 3)) == {"total_params": 32, "trainable_params": 24}
    assert "[[1, 3]]" in capsys.readouterr().out
    assert [layer.training for layer in net] == [True, True, False]
    assert not net[0]._forward_post_hooks
    assert not net[1]._mean.any()


def test_flops(capsys):
    def count(layer, inputs, output):
        layer.total_ops += output.size

    net, shape = paddle.vision.LeNet(), [1, 1, 28, 28]
    assert paddle.flops(net, shape) == 784 * 6 * 10 + 1600 * 151 + 48000 + 10080 + 840
    assert "no rule for MaxPool2D" in capsys.readouterr().out
    assert paddle.flops(net, shape, {nn.MaxPool2D: count}, True) == 347560 + 6 * 196 + 400


@pytest.mark.parametrize("name", ["eval_freq", "save_freq", "accumulate_grad_batches", "num_iters"])
def test_each_count_of_fit_must_be_positive(name):
    with pytest.raises(ValueError, match=f"{name}.* must be positive"):
        prepared().fit(DATA, verbose=0, **{name: 0})
    prepared().fit(DATA, batch_size=10, verbose=0, **{name: 1})


def test_libraries_count_operations_with_our_hooks(capsys):
    from oarlock.hapi import dynamic_flops, static_flops

    layer = paddle.nn.Linear(3, 2)
    for name in ("total_ops", "total_params"):
        layer.register_buffer(name, paddle.zeros([1], "int64"))
    layer.register_forward_post_hook(dynamic_flops.register_hooks[type(layer)])
    layer.register_forward_post_hook(dynamic_flops.count_parameters)
    layer.register_forward_post_hook(dynamic_flops.count_io_info)
    layer(paddle.ones([4, 3]))
    table = static_flops.Table(list(layer._buffers))
    table.add_row([each.tolist() for each in layer._buffers.values()])
    table.print_table()
    assert "[24][8][4,3][4,2]" in capsys.readouterr().out.replace(" ", "")

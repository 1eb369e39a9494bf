"""`oarlock check`."""

import json
import textwrap

import pytest

from oarlock._cli import main
from oarlock._cli.survey import survey

# Each source, and what is found in it as "line name", with "?" where the program may still run.
CASES = {
    "import paddle\npaddle.nn.Linear(1, 2).absent\npaddle.float32.name": [],
    "import paddle\nx = paddle.nn.absent.deeper(paddle.gone)": ["2 nn.absent", "2 gone"],
    "import paddle.nn.functional as F\nF.relu(F.absent(1))": ["2 nn.functional.absent"],
    "from paddle import nn as n, absent\nn.Gone\nabsent.x": ["1 absent", "2 nn.Gone"],
    "import paddle.utils.cpp_extension\npaddle.gone": ["1 utils.cpp_extension", "2 gone"],
    "from paddle.nn import *\nLayer.absent": ["2 nn.Layer.absent"],
    "import paddle\nF = paddle.nn.functional\nF.absent\nF = 1\nF.real": ["3 nn.functional.absent"],
    "from paddle import nn\ndef f(nn): nn.absent\ndef g(): nn.gone": ["3 nn.gone"],
    "def f(): return pd.absent\nimport paddle as pd": ["1 absent"],
    "def f():\n import paddle as pd\ndef g(): pd.absent": [],
    "from paddle import io\nclass A:\n io = 1\n def f(self): io.absent": ["4 io.absent"],
    "from paddle import io\n[io.x for io in y]\nio.absent": ["3 io.absent"],
    "import paddle\nif x:\n raise E\n paddle.absent\nelse: paddle.gone": ["5 gone"],
    "import paddle\ntry: 0\nexcept: 0\nelse: raise E\nfinally: paddle.gone": ["5 gone"],
    "from paddle import io\nimport io\nio.BytesIO": [],
    "from . import paddle\nimport paddlenlp\npaddle.absent, paddlenlp.absent": [],
    "import paddle\ngetattr(paddle, 'absent'), getattr(paddle, 'gone', 0)": ["2 absent"],
    "import paddle\npaddle.absent if hasattr(paddle, 'absent') else 0": ["2 absent?"],
    "try: import paddle.absent\nexcept ImportError: import paddle.gone": ["1 absent?", "2 gone"],
    "try: from paddle import nn\nexcept: from paddle.absent import nn\nnn.X": [
        "2 absent?",
        "3 nn.X",
    ],
    "import paddle\ntry: paddle.absent\nexcept KeyError: pass": ["2 absent"],
    "try: from paddle import nn as a\nexcept: from paddle import io as a\na.Layer": [],
    "import paddle\nx.get_map_tensor()": ["2 Tensor.get_map_tensor?"],
    "x.get_map_tensor()": [],
    "from paddle.fluid.dygraph import guard\nfrom paddle.nn.layer.norm import LayerNorm": [],
}


def found(path):
    return [
        f"{use.where.removeprefix(f'{path}:')} {use.gap.name.removeprefix('paddle.')}"
        + "?" * bool(use.doubt)
        for use in survey([path]).missing
    ]


@pytest.mark.parametrize(("source", "expected"), CASES.items(), ids=range(len(CASES)))
def test_names(source, expected, tmp_path):
    (tmp_path / "a.py").write_text(source)
    assert found(tmp_path / "a.py") == expected


@pytest.mark.parametrize(
    "data",
    [
        "# coding: gbk\nimport paddle as 桨\n桨.absent".encode("gbk"),
        "# 桨\nimport paddle\npaddle.absent".encode("gbk"),
        b"# coding: nonsense\nimport paddle\npaddle.absent",
        "#\r\nimport paddle\r\npaddle.absent".encode("utf-16"),
        "#\rimport paddle\rpaddle.absent".encode("utf-8-sig"),
        b"import paddle\nprint 'old'\npaddle.absent",
        b"import paddle\ndef f(:\n    paddle.absent",
        b"import paddle\n'\\d\0'\npaddle.absent",
        b"import paddle\nx = (\nprint paddle.absent\n" + b"print 1\n" * 99,
    ],
    ids=range(9),
)
def test_odd_files(data, tmp_path):
    (tmp_path / "a.py").write_bytes(data)
    assert found(tmp_path / "a.py") == ["3 absent"]


def test_notebook(tmp_path):
    cells = [
        ("code", "!pip install x \\\n  y\nimport paddle as pd"),
        ("markdown", "pd.prose"),
        ("code", "%%bash\npd.shell"),
        ("code", ["%%time\n", "if 1:\n", "    %cd x\n", "pd.absent"]),
    ]
    path = tmp_path / "a.ipynb"
    path.write_text(json.dumps({"cells": [{"cell_type": k, "source": s} for k, s in cells]}))
    assert (found(path), survey([path]).problems) == (["cell 4:4 absent"], [])


def test_report_and_status(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["check", "."]) == 3
    (tmp_path / "env").mkdir()
    (tmp_path / "env" / "pyvenv.cfg").touch()
    (tmp_path / "env" / "other.py").write_text("import paddle.absent")
    (tmp_path / "a.py").write_text("import paddle\nopen('ran', 'w')")
    assert main(["check", "."]) == 0
    (tmp_path / "b.ipynb").write_text("[]")
    assert main(["check", "."]) == 3
    assert "b.ipynb: not read" in capsys.readouterr().err
    source = "import paddle\npaddle.utils.cpp_extension\npaddle.absent\npaddle.absent"
    (tmp_path / "c.py").write_text(source)
    assert main(["check", "a.py", "c.py"]) == 1
    assert capsys.readouterr().out == textwrap.dedent("""\
        paddle.absent
          c.py:3
          c.py:4
        paddle.utils.cpp_extension (not supported: C++ extensions)
          c.py:2
        Files read: 2. Paddle names used: 3. Missing: 2. Perhaps missing: 0.
        """)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(SystemExit, match="2"):
        main(["check", "nowhere"])


def test_a_module_that_its_function_hides_is_read(tmp_path):
    (tmp_path / "a.py").write_text("from paddle.amp.auto_cast import amp_state, amp_stat")
    missing = survey([tmp_path]).missing
    assert [use.gap.name for use in missing] == ["paddle.amp.auto_cast.amp_stat"]

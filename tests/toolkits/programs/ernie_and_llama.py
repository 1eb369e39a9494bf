"""Does one job with a tiny model of PaddleNLP. The second argument is the folder to start from."""

import sys

import numpy as np
import paddle
from paddlenlp import transformers as T
from paddlenlp.trainer import Trainer, TrainingArguments

job, source = sys.argv[1:]
random = np.random.default_rng(0)
size = {
    "vocab_size": 64,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 64,
}
ids = random.integers(3, 64, (32, 12))


def show(values):
    print("\nRESULT", *np.ravel(values).tolist())


def fill(model):
    for _, p in sorted(model.named_parameters()):
        if p.ndim == 2:
            p.set_value(random.normal(0, 0.2, p.shape).astype("float32"))
    return model


if job == "generate":
    fill(T.LlamaForCausalLM(T.LlamaConfig(**size, num_key_value_heads=2))).save_pretrained("llama")
    model = T.AutoModelForCausalLM.from_pretrained("./llama", dtype="float32")
    model.eval()
    for how in (
        {"decode_strategy": "greedy_search", "repetition_penalty": 1.3},
        {"decode_strategy": "sampling", "top_k": 1},
        {"decode_strategy": "beam_search", "num_beams": 3},
    ):
        for result in model.generate(
            paddle.to_tensor(ids[:2]),
            max_new_tokens=8,
            **how,
            attention_mask=paddle.ones([2, 12], "int64"),
        ):
            show(result.numpy())
    sys.exit()
if job in ("train", "resume"):
    model = fill(
        T.ErnieForSequenceClassification(
            T.ErnieConfig(
                **size, num_labels=2, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0
            )
        )
    )
else:
    model = T.AutoModelForSequenceClassification.from_pretrained(source + "/train/checkpoint-4")
if job == "export":
    model.eval()
    paddle.jit.save(model, "export/model", [paddle.static.InputSpec([None, None], "int64")])
    show(paddle.jit.load("export/model")(paddle.to_tensor(ids[:3])).numpy())
    sys.exit()
rows = [{"input_ids": row, "labels": row[0] % 2} for row in ids]
trainer = Trainer(
    model,
    args=TrainingArguments(
        job,
        device="cpu",
        max_steps=8,
        save_steps=4,
        logging_steps=1,
        learning_rate=0.003,
        warmup_steps=2,
        weight_decay=0.1,
        per_device_train_batch_size=4,
        gradient_accumulation_steps=2,
        report_to=["none"],
        disable_tqdm=True,
    ),
    train_dataset=rows,
    eval_dataset=rows,
    compute_metrics=lambda p: {"logit": float(p.predictions[:, 0].mean())},
)
if job == "evaluate":
    show([trainer.evaluate()["eval_loss"], trainer.predict(rows).metrics["test_logit"]])
else:
    done = trainer.train(source + "/train/checkpoint-4" if job == "resume" else None)
    show([done.training_loss, *model.classifier.weight.numpy()[:, 0]])

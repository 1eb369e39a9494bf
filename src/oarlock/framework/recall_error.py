"""Codes by which a job's supervisor recognises a failure in its log."""

LOSS_NAN_ERROR = "PaddleRecall error(102): LossNan"
LOSS_INF_ERROR = "PaddleRecall error(104): LossInf"

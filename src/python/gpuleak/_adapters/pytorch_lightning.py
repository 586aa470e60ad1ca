"""Lightning under its older name, which is a separate copy of the same classes."""

from gpuleak._adapters.lightning import adapt

HOOKS = {"pytorch_lightning.trainer.trainer": adapt}

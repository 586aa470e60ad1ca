"""Keeps the garbage collector from walking large libraries again and again as they load and unload.

That is over half of what importing one costs. Between the imports and the last exit handler, which
is where a program and gpuleak do their work, the collector is as the program set it.
"""

import atexit
import gc
import sys
from _frozen_importlib_external import PathFinder

LARGE = {
    *("accelerate", "datasets", "IPython", "jax", "keras", "lightning", "mlflow", "optuna"),
    *("pandas", "peft", "pytorch_lightning", "ray", "sentence_transformers", "setfit"),
    *("simpletransformers", "sqlalchemy", "torch", "torchmetrics", "transformers", "wandb"),
}
# An import that makes this many objects would have set off a full collection. It gets one, or else
# one would come due in the middle of the program, and hide its cycles.
MANY_OBJECTS = 100_000


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name.partition(".")[0] not in LARGE or not gc.isenabled():
            return None
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.loader:
            pause_collector_in(spec.loader)
        return spec


def pause_collector_in(loader):
    real = loader.exec_module

    def exec_module(module):
        vars(loader).pop("exec_module", None)
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            real(module)
        finally:
            if was_enabled:
                if gc.get_count()[0] > MANY_OBJECTS:
                    gc.collect()
                gc.enable()

    loader.exec_module = exec_module


@atexit.register
def skip_last_collections():
    """Not at once: gpuleak's last search is still to come, and tells frozen cycles from others."""
    if not LARGE.isdisjoint(sys.modules):
        is_finalizing, freeze = sys.is_finalizing, gc.freeze
        gc.callbacks.append(lambda *_: is_finalizing() and freeze())


sys.meta_path.insert(sys.meta_path.index(PathFinder), Finder)

"""A healthy job with a blind spot: it imports a library that its adapter does not fit."""

import importlib
from pathlib import Path

import device

Path(__file__).with_name("optuna.py").touch()
importlib.invalidate_caches()
importlib.import_module("optuna")
device.free(device.alloc(2))

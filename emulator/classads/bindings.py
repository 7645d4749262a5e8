"""HTCondor's own Python bindings, imported on first use and kept from this machine's configuration."""

import functools
import importlib
import os
from pathlib import Path
from typing import Any

BLANK_CONFIG = Path(__file__).with_name("blank.conf")


@functools.cache
def htcondor2() -> Any:
    saved = dict(os.environ)
    for name in saved:
        if name.upper().startswith("_CONDOR_"):
            del os.environ[name]
    os.environ["CONDOR_CONFIG"] = str(BLANK_CONFIG)
    try:
        return importlib.import_module("htcondor2")
    finally:
        del os.environ["CONDOR_CONFIG"]
        os.environ.update(saved)


@functools.cache
def classad2() -> Any:
    # Importing htcondor2 registers HTCondor's ClassAd functions and its old-syntax scoping rules.
    htcondor2()
    return importlib.import_module("classad2")

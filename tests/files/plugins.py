"""Plugins that grids load from a file."""

import os
from pathlib import Path

import torch

from fscil_plugins import Classifier, learned, option


class Watched(Classifier):
    """The nearest class mean, which counts its fits and fails or dies on request."""

    log: Path | None = option(None, "Gets a line for each fit.")
    fail: bool = option(False, "Raise in a later session.")
    die_at: int = option(0, "Kill the process in the fit of this number.")

    means: torch.Tensor = learned()

    def after_base(self, session):
        if self.log:
            with self.log.open("a") as file:
                file.write("fit\n")
                file.flush()
                number = file.tell() // len("fit\n")
            if number == self.die_at:
                os.kill(os.getpid(), 9)
        self.means = session.class_means()

    def on_session(self, session):
        if self.fail:
            raise RuntimeError("asked to fail")
        self.means = torch.cat([self.means, session.class_means()])

    def predict(self, queries):
        return -torch.cdist(queries.features, self.means)

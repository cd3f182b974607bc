import torch
from torch import Tensor

from fscil_plugins import Classifier, FscilError, Queries, Session, hookimpl, learned

from .._maths import append, unit, without
from ._pseudo_sessions import choose_settings
from ._whitening import Spectrum, class_directions, embed

_BASE_STAYS = "The settings stay as the base session chose them."


class Whitened(Classifier):
    """Cosines with whitened class means, corrected for how few shots a class has. It sets itself.

    Unit features are centred on the mean of the base classes' means, and whitened by the pooled within-class
    covariance, shrunk towards a multiple of the identity. Each class mean is replaced by its posterior under a prior
    fitted to the base means. Noise lengthens the mean of few images, which depresses its cosines, so they are scaled up
    by a power of that inflation. Pseudo-sessions of the base data choose that power, the shrinkage, a power transform
    of the features and the weights of several backbones.
    """

    paper = "This project's own; see docs/methods.md"

    temperature: float = 0.05

    settings: dict[str, Tensor] = learned()
    means: Tensor = learned()
    counts: Tensor = learned()
    base_classes: Tensor = learned()
    base_scatter: Tensor = learned()
    # A novel class's scatter is kept apart, as the rows of a square root, so that the class can be removed exactly.
    roots: Tensor = learned()
    root_labels: Tensor = learned()

    centre: Tensor = learned()
    whitener: Tensor = learned()
    weights: Tensor = learned()

    def memory(self, classes: int, dimensions: int) -> int:
        return 40 * dimensions**2

    def _embed(self, features: Tensor) -> Tensor:
        return embed(features, self.settings["power"], self.settings["scales"])

    def _add_scatter(self, label: int, deviations: Tensor) -> None:
        if label < self.base_classes:
            self.base_scatter = self.base_scatter + deviations.T @ deviations
        else:
            root = torch.linalg.qr(deviations, mode="r").R
            self.roots = append(self.roots, root)
            self.root_labels = append(self.root_labels, self.counts.new_full((len(root),), label))

    def _solve(self) -> None:
        shrinkage, base = float(self.settings["shrinkage"]), int(self.base_classes)
        spectrum = Spectrum.of((self.base_scatter + self.roots.T @ self.roots).double(), self.counts)
        self.centre = self.means[:base].mean(0)
        whitener = spectrum.vectors * spectrum.variances(shrinkage).rsqrt()
        means = (self.means - self.centre).double() @ whitener
        directions, inflation = class_directions(means, self.counts, spectrum.noise(shrinkage), base)
        self.whitener, self.weights = (
            whitener.float(),
            (directions * inflation[:, None] ** self.settings["balance"]).float(),
        )

    @hookimpl
    def after_base(self, session: Session) -> None:
        chosen, features = choose_settings(session), session.features
        numbers = {"power": chosen.power, "shrinkage": chosen.shrinkage, "balance": chosen.balance}
        self.settings = {"scales": chosen.scales} | {name: features.new_tensor(n) for name, n in numbers.items()}
        embedded = self._embed(features)
        self.means, self.counts = session.class_means(embedded), session.class_counts()
        self.base_classes = self.counts.new_tensor(session.classes)
        deviations = embedded - self.means[session.labels]
        self.base_scatter = deviations.T @ deviations
        self.roots, self.root_labels = features.new_zeros(0, features.shape[1]), self.counts.new_zeros(0)
        self._solve()

    @hookimpl
    def on_session(self, session: Session) -> None:
        embedded = self._embed(session.features)
        self.means = append(self.means, session.class_means(embedded))
        self.counts = append(self.counts, session.class_counts())
        for label, rows in enumerate(session.by_class(embedded), session.known):
            self._add_scatter(label, rows - self.means[label])
        self._solve()

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        return unit((self._embed(queries.features) - self.centre) @ self.whitener) @ self.weights.T

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.weights

    @hookimpl
    def add_shots(self, label: int, features: Tensor) -> str | None:
        rows, old = self._embed(features), int(self.counts[label])
        gap, share = rows.mean(0) - self.means[label], len(rows) / (old + len(rows))
        self._add_scatter(label, torch.cat([rows - rows.mean(0), (old * share) ** 0.5 * gap[None]]))
        self.means[label] += share * gap
        self.counts[label] += len(rows)
        self._solve()
        return _BASE_STAYS if label < self.base_classes else None

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        is_base, kept = bool(label < self.base_classes), self.root_labels != label
        if is_base and self.base_classes == 1:
            raise FscilError("The last base class can't be removed. Fit a new model.")
        if is_base:  # Its degrees of freedom leave the covariance, and so does a like share of the scatter.
            freedom = self.counts[: int(self.base_classes)] - 1
            self.base_scatter = self.base_scatter * (1 - freedom[label] / freedom.sum().clamp(min=1))
        self.means, self.counts = without(self.means, label), without(self.counts, label)
        self.roots, self.root_labels = self.roots[kept], (self.root_labels - (self.root_labels > label).long())[kept]
        self.base_classes = self.base_classes - int(is_base)
        self._solve()
        return f"The pooled covariance still reflects the base class's images. {_BASE_STAYS}" if is_base else None

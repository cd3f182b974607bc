import torch
from torch import Tensor

from fscil_plugins import FscilError, Queries, Session, hookimpl, learned

from .._maths import append, unit, without
from ._pseudo_sessions import choose_hyperparameters
from ._whitening import solve
from ._whitening_head import WhiteningHead

_SETTINGS_STAY = "The settings stay as the base session chose them."


class Whitened(WhiteningHead):
    """Cosines with whitened class means, corrected for how few shots a class has. It chooses its own settings.

    Unit features are centred on the mean of the base classes' means. They are then whitened by the pooled within-class
    covariance, which is shrunk towards a multiple of the identity. Each class mean is replaced by its posterior under a
    prior fitted to the base means. Noise lengthens the mean of few images and so lowers its cosines, which are
    therefore multiplied by a power of that inflation. Pseudo-sessions of the base data choose that power, the
    shrinkage, a power transform of the features, and each backbone's weight if there are several.
    """

    reads = ()

    means: Tensor = learned()
    counts: Tensor = learned()
    base_classes: Tensor = learned()
    base_scatter: Tensor = learned()
    # A novel class's scatter is kept apart, as the rows of a square root, so that the class can be removed exactly.
    roots: Tensor = learned()
    root_labels: Tensor = learned()

    # `_solve` derives these from the fields above.
    centre: Tensor = learned()
    whitener: Tensor = learned()
    weights: Tensor = learned()

    def _add_scatter(self, label: int, deviations: Tensor) -> None:
        """Add the outer products of these rows to a class's scatter."""
        if label < self.base_classes:
            self.base_scatter = self.base_scatter + deviations.T @ deviations
        else:
            root = torch.linalg.qr(deviations, mode="r").R
            self.roots = append(self.roots, root)
            self.root_labels = append(self.root_labels, self.counts.new_full((len(root),), label))

    def _remove_base_scatter(self, label: int) -> None:
        """Shrink the base scatter by a class's share of the degrees of freedom, since its own part is not kept."""
        degrees_of_freedom = self.counts[: int(self.base_classes)] - 1
        share = degrees_of_freedom[label] / degrees_of_freedom.sum().clamp(min=1)
        self.base_scatter = self.base_scatter * (1 - share)

    def _remove_roots(self, label: int) -> None:
        """Drop a class's roots, if it has any, and move the later classes' labels down by one."""
        is_kept = self.root_labels != label
        kept_labels = self.root_labels[is_kept]
        self.roots = self.roots[is_kept]
        self.root_labels = torch.where(kept_labels > label, kept_labels - 1, kept_labels)

    def _solve(self, **other_settings: Tensor) -> None:
        """Derive the centre, the whitener and the class weights from the means and the scatter."""
        scatter = self.base_scatter + self.roots.T @ self.roots
        solution = solve(self.means, self.counts, scatter, int(self.base_classes), self.settings | other_settings)
        self.centre, self.whitener, self.weights = solution

    @hookimpl
    def after_base(self, session: Session) -> None:
        features = session.features
        self.settings = self.settings or choose_hyperparameters(session).as_tensors()

        embedded = self._embed(features)
        self.means = session.class_means(embedded)
        self.counts = session.class_counts()
        self.base_classes = self.counts.new_tensor(session.classes)

        deviations = embedded - self.means[session.labels]
        self.base_scatter = deviations.T @ deviations
        self.roots = features.new_zeros(0, features.shape[1])
        self.root_labels = self.counts.new_zeros(0)
        self._solve()

    @hookimpl
    def on_session(self, session: Session) -> None:
        embedded = self._embed(session.features)
        self.means = append(self.means, session.class_means(embedded))
        self.counts = append(self.counts, session.class_counts())
        for label, rows in enumerate(session.by_class(embedded), start=session.known):
            self._add_scatter(label, rows - self.means[label])
        self._solve()

    @hookimpl
    def predict(self, queries: Queries) -> Tensor:
        whitened = (self._embed(queries.features) - self.centre) @ self.whitener
        return unit(whitened) @ self.weights.T

    @hookimpl
    def class_weights(self) -> Tensor:
        return self.weights

    @hookimpl
    def add_shots(self, label: int, features: Tensor) -> str | None:
        embedded = self._embed(features)
        old_count = int(self.counts[label])
        new_share = len(embedded) / (old_count + len(embedded))
        new_mean = embedded.mean(0)
        gap = new_mean - self.means[label]

        # The scatter of two merged groups is the sum of their scatters, plus a term for the gap between their means.
        gap_row = (old_count * new_share) ** 0.5 * gap[None]
        self._add_scatter(label, torch.cat([embedded - new_mean, gap_row]))
        self.means[label] += new_share * gap
        self.counts[label] += len(embedded)
        self._solve()

        if label < self.base_classes:
            return _SETTINGS_STAY
        return None

    @hookimpl
    def remove_class(self, label: int) -> str | None:
        caveat = None
        if label < self.base_classes:
            if self.base_classes == 1:
                raise FscilError("The last base class can't be removed. Fit a new model.")
            self._remove_base_scatter(label)
            self.base_classes = self.base_classes - 1
            caveat = f"The pooled covariance still reflects the base class's images. {_SETTINGS_STAY}"

        self.means = without(self.means, label)
        self.counts = without(self.counts, label)
        self._remove_roots(label)
        self._solve()
        return caveat

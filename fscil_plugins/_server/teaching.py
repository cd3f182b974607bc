"""Teaches a model uploaded photos, and says what happened in words for someone who has only the page."""

import attrs

from .._common.errors import FscilError, listing
from .._data.lazy_image import LazyImage
from .._data.python_inputs import read_labelled
from .._model.edits import changes
from .._model.edits.review import Review
from .._model.given_photos import short_digest
from .._model.model import Model
from .pictures import Pictures
from .served_model import Done
from .uploads import Uploads


def photo_count(count: int) -> str:
    return "1 photo" if count == 1 else f"{count} photos"


@attrs.frozen
class Lesson:
    """Some uploads for one class. Those that can't be read are left out, and `photos` has the rest by position."""

    name: str
    uploads: Uploads
    photos: dict[int, LazyImage]

    @classmethod
    def of(cls, name: str, uploads: Uploads, pictures: Pictures) -> "Lesson":
        for position, image in uploads.usable().items():
            if not pictures.remember(image):
                uploads.refuse_as_damaged(position)
        return cls(name, uploads, uploads.usable())

    def review(self, model: Model, extend: bool) -> Done:
        """The photos may yet be discarded, so their features go into no cache."""
        self._check(model, extend)
        _, reviews = changes.new_photos(model._state, read_labelled(self._data), extend=True, cache=False)
        return self._done(f"{self.name} gets {photo_count(sum(review.photos for review in reviews))}.", reviews)

    def teach(self, model: Model, extend: bool) -> Done:
        self._check(model, extend)
        return self._add(model)

    def correct(self, model: Model) -> Done:
        if elsewhere := [image for image, label in self._learned(model) if label != self.name]:
            model.relabel(elsewhere, self.name)
        return self._add(model)

    @property
    def _data(self) -> dict[str, list[LazyImage]]:
        return {self.name: list(self.photos.values())}

    def _learned(self, model: Model) -> list[tuple[LazyImage, str]]:
        """Return the photos that the model has already, each with its class."""
        labels = {photo.digest: photo.label for photo in model.photos}
        return [(image, labels[short_digest(image)]) for image in self.photos.values() if short_digest(image) in labels]

    def _check(self, model: Model, extend: bool) -> None:
        learned = self._learned(model)
        if elsewhere := [f"{image.name} ({label})" for image, label in learned if label != self.name]:
            raise FscilError(
                f"These photos are in another class already: {listing(elsewhere)}. Leave them out, or move them."
            )
        if extend:
            model._state.table.label_of(self.name)  # A mistyped name must not become a new class.
        elif self.name in model.classes and len(learned) < len(self.photos):  # A retry has nothing new, and passes.
            raise FscilError(f"The model knows '{self.name}' already. Add the photos to it, or use another name.")

    def _add(self, model: Model) -> Done:
        reviews = model.add(
            self._data, extend=True, keep_names=True
        )  # The answer warns of a name that is nearly taken.
        return self._done(f"{self.name} now has {photo_count(model.counts[self.name])}.", reviews)

    def _done(self, summary: str, reviews: list[Review]) -> Done:
        positions, refusals = list(self.photos), self.uploads.refusals
        review = None
        if reviews:
            doubtful = tuple((positions[index], name) for index, name in reviews[0].doubtful)
            review = attrs.evolve(reviews[0], doubtful=doubtful)
        unreadable = sorted(refusals)
        return Done(summary, [refusals[position].detail for position in unreadable], review, unreadable)

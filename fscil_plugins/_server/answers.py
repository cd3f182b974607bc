"""The shapes of the server's answers, as OpenAPI describes them."""

from pydantic import BaseModel, Field

from .._model.model import Model


class KnownClass(BaseModel):
    name: str
    images: int = Field(description="The number of images that the class was learned from.")


def classes_of(model: Model) -> list[KnownClass]:
    return [KnownClass(name=name, images=count) for name, count in model.counts.items()]


class LearnedPhoto(BaseModel):
    digest: str = Field(description="What edits call the photo.")
    file: str
    label: str
    step: int


class Neighbour(LearnedPhoto):
    similarity: float


class Choice(BaseModel):
    label: str
    probability: float


class Predicted(BaseModel):
    path: str = Field(description="The name of the uploaded file.")
    label: str | None = Field(description="The most probable class, or null if the image was rejected as unknown.")
    top: list[Choice]
    unfamiliar: bool = Field(description="Whether the image would be rejected, at the rate asked for or at 0.05.")
    familiarity: float
    nearest: list[Neighbour] = Field(description="The most similar learned photos.")


class Unreadable(BaseModel):
    path: str = Field(description="The name of the uploaded file.")
    error: str


class Edited(BaseModel):
    classes: list[KnownClass] = Field(description="The model's classes after the edit.")
    version: str = Field(description="The model's version after the edit.")
    summary: str = Field(description="What was done, in a sentence.")
    warnings: list[str] = []
    review: dict[str, object] | None = Field(default=None, description="For new photos, the fields of `Review`.")
    unreadable: list[int] = Field(default=[], description="The positions of the uploads that were left out.")


class Limits(BaseModel):
    bytes: int = Field(description="In one request.")
    images: int = Field(description="In one request.")
    pixels: int = Field(description="In one image.")


class Status(BaseModel):
    name: str = Field(description="The name of the model file.")
    version: str = Field(description="It changes with the file. An edit that carries another is refused with 409.")
    allows_edits: bool
    can_reject: bool
    edits_to_undo: int
    edits_to_redo: int
    limits: Limits

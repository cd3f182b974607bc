"""The shapes of the server's answers, as OpenAPI describes them."""

from pydantic import BaseModel, Field


class KnownClass(BaseModel):
    name: str
    images: int = Field(description="The number of images that the class was learned from.")


class Choice(BaseModel):
    label: str
    probability: float


class Predicted(BaseModel):
    path: str = Field(description="The name of the uploaded file.")
    label: str | None = Field(description="The most probable class, or null if the image was rejected as unknown.")
    top: list[Choice]


class Edited(BaseModel):
    classes: list[KnownClass] = Field(description="The model's classes after the edit.")
    summary: str = Field(description="What was done, in a sentence.")
    warnings: list[str] = []
    review: dict[str, object] | None = Field(default=None, description="For new photos, the fields of `Review`.")


class Limits(BaseModel):
    bytes: int = Field(description="In one request.")
    images: int = Field(description="In one request.")
    pixels: int = Field(description="In one image.")


class Status(BaseModel):
    name: str = Field(description="The name of the model file.")
    allows_edits: bool
    can_reject: bool
    edits_to_undo: int
    limits: Limits

"""The routes that change the model. Each edit is saved before it is answered."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import attrs
from fastapi import APIRouter, Depends, File, Form, Header, HTTPException, Query, Request, UploadFile
from fastapi.responses import Response

from .._data.names import normal_name
from .._model.edits import undoing
from .._model.model import Model
from .._model.table import Photo
from .answers import Edited, classes_of
from .fields import router_with_fields
from .pictures import Pictures
from .served_model import Done, Outcome, ServedModel
from .teaching import Lesson, photo_count
from .uploads import Uploads
from .worker import Worker

Images = Annotated[list[UploadFile], File(description="Image files.")]
Name = Annotated[str, Form(max_length=200, description="The class's name.")]
KnownName = Annotated[str, Form(description="A class of the model.")]
Extend = Annotated[bool, Form(description="Add the images to a class that the model knows.")]
Digests = Annotated[list[str], Form(description="Learned photos, as `GET /photos` lists them.")]

_ANSWERS_KEPT = 256


@attrs.frozen
class _Conditions:
    """What any edit may carry."""

    version: str | None
    key: str | None


def _conditions(
    request: Request,
    version: Annotated[str | None, Form(description="The version that the edit is meant for.")] = None,
    idempotency_key: Annotated[
        str | None, Header(max_length=200, description="A retry with the same key gets the first answer again.")
    ] = None,
) -> _Conditions:
    return _Conditions(version, idempotency_key and f"{request.url.path} {idempotency_key}")


Conditions = Annotated[_Conditions, Depends(_conditions)]


class _Editor:
    """Makes edits in turn, on a thread of their own, so that predictions go on meanwhile."""

    def __init__(self, served: ServedModel) -> None:
        self._served = served
        self._worker = Worker()
        self._answers: dict[str, Edited] = {}

    async def edit(self, conditions: _Conditions, change: Callable[[Model], Done]) -> Edited:
        return await self._once(conditions.key, lambda: self._served.edit(change, conditions.version))

    async def try_out(self, conditions: _Conditions, change: Callable[[Model], Done]) -> Edited:
        return await self._once(None, lambda: self._served.try_edit(change, conditions.version))

    async def swap_file(self, conditions: _Conditions, swap: Callable[[Path], str]) -> Edited:
        return await self._once(conditions.key, lambda: self._served.swap_file(swap, conditions.version))

    async def _once(self, key: str | None, work: Callable[[], Outcome]) -> Edited:
        def answer() -> Edited:
            if key in self._answers:
                return self._answers[key]
            outcome = work()
            done = attrs.asdict(outcome.done)
            edited = Edited(classes=classes_of(outcome.model), version=outcome.version, **done)
            if key:
                self._answers[key] = edited
            if len(self._answers) > _ANSWERS_KEPT:
                del self._answers[next(iter(self._answers))]
            return edited

        return await self._worker.run(answer)


def editing_routes(served: ServedModel, pictures: Pictures) -> APIRouter:
    router = router_with_fields(tags=["edits"])
    editor = _Editor(served)
    _add_teaching_routes(router, editor, pictures)
    _add_class_routes(router, editor)
    _add_photo_routes(router, editor)

    @router.get("/picture", response_class=Response)
    def picture(digest: Annotated[str, Query()]) -> Response:
        """Give a small JPEG of a learned photo that was taught here or lies under `--photos`, or else 204."""
        jpeg = pictures.find(digest) if served.has_photo(digest) else None
        return Response(jpeg, media_type="image/jpeg") if jpeg else Response(status_code=204)

    @router.post("/undo")
    async def undo(conditions: Conditions) -> Edited:
        """Take back the last edit, whoever made it."""
        return await editor.swap_file(conditions, undoing.undo)

    @router.post("/redo")
    async def redo(conditions: Conditions) -> Edited:
        """Take back the last undo."""
        return await editor.swap_file(conditions, undoing.redo)

    return router


def _add_teaching_routes(router: APIRouter, editor: _Editor, pictures: Pictures) -> None:
    def lesson(name: str, images: list[UploadFile]) -> Lesson:
        return Lesson.of(_typed(name), Uploads.read(images), pictures)

    @router.post("/review")
    async def review(conditions: Conditions, name: Name, images: Images, extend: Extend = False) -> Edited:
        """Say how `POST /classes` would take the same fields, and change nothing."""
        return await editor.try_out(conditions, lambda model: lesson(name, images).review(model, extend))

    @router.post("/classes")
    async def add(conditions: Conditions, name: Name, images: Images, extend: Extend = False) -> Edited:
        """Learn a class, or add photos to one."""
        return await editor.edit(conditions, lambda model: lesson(name, images).teach(model, extend))

    @router.post("/correct")
    async def correct(conditions: Conditions, name: Name, images: Images) -> Edited:
        """Make these images photos of this class, whether or not the model knows them or the class."""
        return await editor.edit(conditions, lambda model: lesson(name, images).correct(model))


def _add_class_routes(router: APIRouter, editor: _Editor) -> None:
    @router.post("/rename")
    async def rename(conditions: Conditions, name: KnownName, new_name: Name) -> Edited:
        """Give a class another name."""

        def change(model: Model) -> Done:
            model.rename(name, _typed(new_name))
            return Done(f"{name} is now called {_typed(new_name)}.")

        return await editor.edit(conditions, change)

    @router.post("/merge")
    async def merge(conditions: Conditions, name: KnownName, into: KnownName) -> Edited:
        """Move all photos of a class into another."""

        def change(model: Model) -> Done:
            model.merge(name, into)
            return Done(f"The photos of {name} are now those of {into}.")

        return await editor.edit(conditions, change)

    @router.post("/remove")
    async def remove(conditions: Conditions, name: KnownName) -> Edited:
        """Drop a class."""

        def change(model: Model) -> Done:
            model.remove(name)
            return Done(f"Removed {name}.")

        return await editor.edit(conditions, change)


def _add_photo_routes(router: APIRouter, editor: _Editor) -> None:
    @router.post("/forget")
    async def forget(conditions: Conditions, photos: Digests) -> Edited:
        """Take learned photos out."""

        def change(model: Model) -> Done:
            model.forget(_learned(model, photos))
            return Done(f"Removed {photo_count(len(set(photos)))}.")

        return await editor.edit(conditions, change)

    @router.post("/relabel")
    async def relabel(conditions: Conditions, name: Name, photos: Digests) -> Edited:
        """Move learned photos to a class, which may be a new one."""

        def change(model: Model) -> Done:
            model.relabel(_learned(model, photos), _typed(name))
            return Done(f"Moved {photo_count(len(set(photos)))} to {_typed(name)}.")

        return await editor.edit(conditions, change)


def _typed(name: str) -> str:
    return normal_name(name.strip())


def _learned(model: Model, digests: list[str]) -> list[Photo]:
    """A client's text is only ever looked up in the model, and never taken for a path on this machine."""
    by_digest = {photo.digest: photo for photo in model.photos}
    if not by_digest.keys() >= set(digests):
        raise HTTPException(400, "The model doesn't have that photo.")
    return [by_digest[digest] for digest in digests]

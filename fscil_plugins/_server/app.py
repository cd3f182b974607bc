"""The server's application, with its page and the routes that change nothing."""

import json
from importlib import metadata
from pathlib import Path
from typing import Annotated

import attrs
from fastapi import APIRouter, Depends, FastAPI, File, HTTPException, Query, Request, UploadFile
from fastapi.responses import FileResponse, JSONResponse, Response
from fastapi.security import HTTPBearer

from .._common.errors import USER_ERRORS
from .._common.terminal import printable
from .._data.lazy_image import LazyImage
from .._data.thumbnails import thumbnail_of
from .._model.model import Model
from . import uploads
from .answers import KnownClass, LearnedPhoto, Limits, Predicted, Status, Unreadable, classes_of
from .edit_routes import Images, editing_routes
from .fields import router_with_fields
from .guard import PAGE_FILES, Guard
from .pictures import Pictures
from .served_model import ServedModel, StaleVersionError
from .uploads import Uploads
from .worker import Worker

# Windows would take these from its registry, where any program may have changed them.
_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


class _AsciiJson(JSONResponse):
    """A class that is named after a folder may have bytes in its name that are no UTF-8. Escapes can carry those."""

    def render(self, content: object) -> bytes:
        return json.dumps(content).encode()


def make_app(served: ServedModel, *, allow_edits: bool, token: str | None, photos: Path | None = None) -> FastAPI:
    """`photos` is a folder in which to look for pictures of the learned photos."""

    def check_edits_are_allowed() -> None:
        if not allow_edits:
            raise HTTPException(403, "This server takes no edits. Start it with --allow-edits.")

    app = FastAPI(
        title="fscil",
        summary="A classifier that learns new classes from a few photos.",
        version=metadata.version("fscil-plugins"),
        dependencies=[Depends(HTTPBearer(auto_error=False))] if token else [],  # For OpenAPI. The guard checks it.
        default_response_class=_AsciiJson,
        docs_url=None,  # FastAPI's own pages load scripts from other hosts.
        redoc_url=None,
    )
    app.add_middleware(Guard, token=token)
    for error_type in USER_ERRORS:
        app.add_exception_handler(error_type, _refusal)
    app.include_router(_page_routes())
    app.include_router(_reading_routes(served, allow_edits))
    app.include_router(editing_routes(served, Pictures(photos)), dependencies=[Depends(check_edits_are_allowed)])
    return app


def _refusal(request: Request, error: Exception) -> JSONResponse:
    message = printable(str(error))
    if isinstance(error, StaleVersionError):
        return JSONResponse({"detail": message}, 409)
    is_fault_of_the_disk = isinstance(error, OSError) or isinstance(error.__cause__, OSError)
    return JSONResponse({"detail": message}, 500 if is_fault_of_the_disk else 400)


def _page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    def page_file(request: Request) -> FileResponse:
        file = Path(__file__).parent / "page" / PAGE_FILES[request.scope["path"]]
        return FileResponse(file, media_type=_MEDIA_TYPES[file.suffix])

    for address in PAGE_FILES:
        router.get(address)(page_file)
    return router


def _reading_routes(served: ServedModel, allow_edits: bool) -> APIRouter:
    router = router_with_fields()
    worker = Worker()

    @router.get("/health")
    async def health() -> dict[str, bool]:
        """Answer at once, whatever the server is doing. This needs no token."""
        return {"ok": True}

    @router.get("/status")
    def status() -> Status:
        """Say what this server can do."""
        model, version = served.snapshot()
        to_undo, to_redo = served.edits_to_undo_and_redo() if allow_edits else (0, 0)
        return Status(
            name=printable(served.path.name),
            version=version,
            allows_edits=allow_edits,
            can_reject=model._state.calibration is not None,
            edits_to_undo=to_undo,
            edits_to_redo=to_redo,
            limits=Limits(bytes=uploads.MAX_REQUEST_BYTES, images=uploads.MAX_IMAGES, pixels=uploads.MAX_PIXELS),
        )

    @router.get("/classes")
    def classes() -> list[KnownClass]:
        """List the classes, in the order in which they were learned."""
        return classes_of(served.current())

    @router.get("/photos")
    def photos(name: Annotated[str, Query(description="The class's name.")]) -> list[LearnedPhoto]:
        """List the photos that a class was learned from."""
        table = served.current()._state.table
        (rows,) = (table.labels == table.label_of(name)).nonzero()
        return [LearnedPhoto(**attrs.asdict(table.photo(row))) for row in rows]

    @router.post("/predict")
    async def predict(
        images: Images,
        top: Annotated[int, Query(ge=1, description="The number of classes per image.")] = 5,
        reject: Annotated[float | None, Query(description="The rate of false rejections, such as 0.05.")] = None,
    ) -> list[Predicted | Unreadable]:
        """Name what is in each image. A file that can't be read gets an `error`, unless none can be."""
        return await worker.run(lambda: _predictions(served.current(), Uploads.read(images), top, reject))

    @router.post("/thumbnail", response_class=Response)
    async def thumbnail(image: Annotated[UploadFile, File()]) -> Response:
        """Give a small JPEG of an image, such as one in a format that browsers can't show."""
        return Response(await worker.run(lambda: _thumbnail(Uploads.read([image]))), media_type="image/jpeg")

    return router


def _predictions(model: Model, given: Uploads, top: int, reject: float | None) -> list[Predicted | Unreadable]:
    # Files may share a name, so the model gets each under its position.
    numbered = [LazyImage(image.source, str(position)) for position, image in given.usable().items()]
    found = {int(one.path): one for one in model.predict(numbered, top=top, reject=reject, skip_damaged=True)}
    for position in given.usable().keys() - found.keys():
        given.refuse_as_damaged(position)
    readable = given.usable()
    return [
        Predicted.model_validate(found[position].as_json() | {"path": image.name})
        if position in readable
        else Unreadable(path=image.name, error=given.refusals[position].detail)
        for position, image in enumerate(given.images)
    ]


def _thumbnail(given: Uploads) -> bytes:
    if jpeg := thumbnail_of(given.usable()[0]):
        return jpeg
    given.refuse_as_damaged(0)
    raise given.refusals[0]

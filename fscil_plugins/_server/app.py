"""The server's routes."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path
from typing import Annotated, TypeVar

import attrs
from fastapi import APIRouter, Depends, FastAPI, File, Form, HTTPException, Query, Request, UploadFile
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer

from .._common.errors import USER_ERRORS, FscilError
from .._common.terminal import printable
from .._data.names import normal_name
from .._model.model import Model
from . import uploads
from .answers import Edited, KnownClass, Limits, Predicted, Status
from .guard import PAGE_FILES, Guard
from .served_model import ServedModel

T = TypeVar("T")

Images = Annotated[list[UploadFile], File(description="Image files.")]
Name = Annotated[str, Form(max_length=200, description="The class's name.")]
Extend = Annotated[bool, Form(description="Add the images to a class that the model knows.")]


class _Worker:
    """One thread, which takes jobs in turn. So memory stays level however many clients wait."""

    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(max_workers=1)

    def run(self, job: Callable[[], T]) -> Awaitable[T]:
        return asyncio.wrap_future(self._thread.submit(job))


class _AsciiJson(JSONResponse):
    """A class that is named after a folder may have bytes in its name that are no UTF-8. Escapes can carry those."""

    def render(self, content: object) -> bytes:
        return json.dumps(content).encode()


def make_app(served: ServedModel, *, allow_edits: bool, token: str | None) -> FastAPI:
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
    app.include_router(_editing_routes(served), dependencies=[Depends(check_edits_are_allowed)])
    return app


def _refusal(request: Request, error: Exception) -> JSONResponse:
    message = printable(str(error)).replace(", or pass --skip-damaged", "")  # A client has no such flag.
    is_fault_of_the_disk = isinstance(error, OSError) or isinstance(error.__cause__, OSError)
    return JSONResponse({"detail": message}, 500 if is_fault_of_the_disk else 400)


def _classes_of(model: Model) -> list[KnownClass]:
    return [KnownClass(name=name, images=count) for name, count in model.counts.items()]


def _page_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)

    def page_file(request: Request) -> FileResponse:
        return FileResponse(Path(__file__).parent / "page" / PAGE_FILES[request.scope["path"]])

    for address in PAGE_FILES:
        router.get(address)(page_file)
    return router


def _reading_routes(served: ServedModel, allow_edits: bool) -> APIRouter:
    router = APIRouter()
    worker = _Worker()

    @router.get("/status")
    async def status() -> Status:
        """Say what this server can do."""
        model = await worker.run(served.current)
        return Status(
            name=printable(served.path.name),
            allows_edits=allow_edits,
            can_reject=model._state.calibration is not None,
            edits_to_undo=await worker.run(served.edits_to_undo) if allow_edits else 0,
            limits=Limits(bytes=uploads.MAX_REQUEST_BYTES, images=uploads.MAX_IMAGES, pixels=uploads.MAX_PIXELS),
        )

    @router.get("/classes")
    async def classes() -> list[KnownClass]:
        """List the classes, in the order in which they were learned."""
        return _classes_of(await worker.run(served.current))

    @router.post("/predict")
    async def predict(
        images: Images,
        top: Annotated[int, Query(ge=1, description="The number of classes per image.")] = 5,
        reject: Annotated[float | None, Query(description="The rate of false rejections, such as 0.05.")] = None,
    ) -> list[Predicted]:
        """Name what is in each image."""
        photos = await uploads.read_uploads(images)
        predictions = await worker.run(lambda: served.current().predict(photos, top=top, reject=reject))
        return [Predicted.model_validate(prediction.as_json()) for prediction in predictions]

    return router


def _editing_routes(served: ServedModel) -> APIRouter:
    router = APIRouter(tags=["edits"])
    worker = _Worker()  # Edits have their own, so that predictions go on meanwhile.

    async def edit(change: Callable[[Model], Edited], *, save: bool = True) -> Edited:
        outcome = await worker.run(lambda: served.edit(change) if save else served.try_edit(change))
        return outcome.value.model_copy(update={"warnings": outcome.warnings})

    async def teaching(name: str, images: list[UploadFile], extend: bool) -> Callable[[Model], Edited]:
        photos = await uploads.read_uploads(images)
        name = normal_name(name.strip())

        def teach(model: Model) -> Edited:
            if extend:
                model._state.table.label_of(name)  # A mistyped name must not become a new class.
            elif name in model.classes:
                raise FscilError(
                    f"The model knows '{name}' already. Add the images as more shots, or use another name."
                )
            (review,) = model.add({name: photos}, extend=extend)
            summary = f"{name} now has {model.counts[name]} photos."
            return Edited(classes=_classes_of(model), summary=summary, review=attrs.asdict(review))

        return teach

    @router.post("/review")
    async def review(name: Name, images: Images, extend: Extend = False) -> Edited:
        """Say what `POST /classes` would do with the same fields, and change nothing."""
        return await edit(await teaching(name, images, extend), save=False)

    @router.post("/classes")
    async def add(name: Name, images: Images, extend: Extend = False) -> Edited:
        """Learn a class, or add shots to one. Like every edit, it is saved before it is answered."""
        return await edit(await teaching(name, images, extend))

    @router.post("/rename")
    async def rename(name: Annotated[str, Form()], new_name: Name) -> Edited:
        """Give a class another name."""

        def change(model: Model) -> Edited:
            model.rename(name, new_name.strip())
            return Edited(classes=_classes_of(model), summary=f"{name} is now called {new_name.strip()}.")

        return await edit(change)

    @router.post("/remove")
    async def remove(name: Annotated[str, Form()]) -> Edited:
        """Drop a class."""

        def change(model: Model) -> Edited:
            model.remove(name)
            return Edited(classes=_classes_of(model), summary=f"Removed {name}.")

        return await edit(change)

    @router.post("/undo")
    async def undo() -> Edited:
        """Take back the last edit, whoever made it."""
        summary = await worker.run(served.undo)
        return Edited(classes=_classes_of(await worker.run(served.current)), summary=summary)

    return router

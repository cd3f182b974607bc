"""Reads a POST request's fields from its query and its form alike, and refuses any that the route would ignore."""

from collections.abc import Callable, Collection, Coroutine, Sequence
from typing import Any
from urllib.parse import parse_qsl, urlencode

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.dependencies.models import Dependant
from fastapi.routing import APIRoute
from python_multipart.multipart import parse_options_header
from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

import fscil_registry as registry

_FILE_FIELDS = (b"images", b"image")
_REPEATED_FIELDS = ("images", "photos")
_MOST_FIELDS = 10_000
_MOST_BYTES_OF_A_SETTING = 4096
_LONGEST_NAME_SHOWN = 80


def router_with_fields(tags: Sequence[str] = ()) -> APIRouter:
    """Return a router whose routes take each parameter in the query or in the form."""
    return APIRouter(tags=list(tags), route_class=_RouteWithFields, dependencies=[Depends(_check_fields)])


class _RouteWithFields(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        answer = super().get_route_handler()
        known = _field_names(self.dependant)

        async def answer_with_fields(request: Request) -> Response:
            if request.method != "POST":
                return await answer(request)
            form = await _form_of(request)
            try:
                fields = FormData([*request.query_params.multi_items(), *await _with_settings_as_text(form)])
                return await answer(_RequestWithFields(request, fields, known))
            finally:
                await form.close()

        return answer_with_fields


class _RequestWithFields(Request):
    """A request that has all its fields in its form, and all that are text in its query too."""

    def __init__(self, request: Request, fields: FormData, known: Collection[str]) -> None:
        texts = [(name, value) for name, value in fields.multi_items() if isinstance(value, str) and value]
        super().__init__({**request.scope, "query_string": urlencode(texts).encode()})
        self.fields = fields
        self.known = known

    async def form(self, **limits: object) -> FormData:  # type: ignore[override]
        return self.fields


class _Parser(MultiPartParser):
    """Many clients send a photo's bytes without a file's name. Starlette would take those for text."""

    def on_headers_finished(self) -> None:
        part = self._current_part
        _, options = parse_options_header(part.content_disposition)
        if part.content_disposition and options.get(b"name") in _FILE_FIELDS and b"filename" not in options:
            part.content_disposition += b'; filename=""'
        super().on_headers_finished()


async def _form_of(request: Request) -> FormData:
    media_type, _ = parse_options_header(request.headers.get("content-type"))
    if media_type == b"multipart/form-data":
        try:
            return await _Parser(request.headers, request.stream()).parse()
        except (MultiPartException, ValueError) as error:
            raise HTTPException(400, f"The form can't be read: {error}") from error
    body = await request.body()
    if media_type != b"application/x-www-form-urlencoded" and body:
        raise HTTPException(415, "Send the fields as a form, as `curl -F images=@photo.jpg` does.")
    try:
        # Starlette would take the UTF-8 that `curl -d` sends for Latin-1.
        return FormData(list(parse_qsl(body.decode(), keep_blank_values=True, max_num_fields=_MOST_FIELDS)))
    except ValueError as error:
        raise HTTPException(400, f"The form can't be read: {error}") from error


async def _with_settings_as_text(form: FormData) -> list[tuple[str, str | UploadFile]]:
    """Some clients send every field as a file."""
    fields = form.multi_items()
    for index, (name, value) in enumerate(fields):
        if isinstance(value, UploadFile) and name.encode() not in _FILE_FIELDS:
            fields[index] = name, (await value.read(_MOST_BYTES_OF_A_SETTING)).decode(errors="replace")
    return fields


def _field_names(dependant: Dependant) -> set[str]:
    own = {field.alias for field in (*dependant.query_params, *dependant.body_params)}
    return own.union(*map(_field_names, dependant.dependencies))


async def _check_fields(request: Request) -> None:
    if not isinstance(request, _RequestWithFields):
        return
    for name in request.fields:
        if name not in request.known:
            shown = name[:_LONGEST_NAME_SHOWN]
            raise HTTPException(400, f"This route has no field '{shown}'. {registry.suggest(shown, request.known)}")
        if name not in _REPEATED_FIELDS and len(set(request.fields.getlist(name))) > 1:
            raise HTTPException(400, f"The field '{name}' is given twice, with different values.")

"""Routes that validate posted HOCON."""

import asyncio
import re
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel
from starlette.requests import ClientDisconnect

from checkmill.job.posted import Find, TooCostlyError, faults_of_job, faults_of_settings, found_in_child
from checkmill.job.tree import LARGEST, TOO_LARGE
from checkmill.report.server.requests import Json, known_parameters, refusals

Variables = Annotated[
    list[str] | None,
    Query(alias="extra-vars", description="Names of variables to treat as set, comma-separated or repeated."),
]


class Verdict(BaseModel):
    valid: bool
    faults: list[str]


def router() -> APIRouter:
    answers = refusals(_413="The body is larger than 16 MiB, or takes too much time or memory to judge.")
    answers[406] = {"model": Verdict, "description": "Faults."}
    routes = APIRouter(
        prefix="/api/validation", tags=["validation"], dependencies=[Depends(known_parameters)], responses=answers
    )
    body: dict[str, Any] = {
        "requestBody": {"required": True, "content": {"text/plain": {"schema": {"type": "string"}}}}
    }
    # One child process at a time bounds the memory, and leaves the other routes their threads.
    turn = asyncio.Lock()

    async def judge(request: Request, given: Sequence[str], find: Find) -> Json:
        variables, content = _variables(given), await _body(request)
        try:
            async with turn:
                faults = await run_in_threadpool(found_in_child, find, content, variables)
        except TooCostlyError as error:
            raise HTTPException(413, str(error)) from None
        return Json({"valid": not faults, "faults": faults}, 406 if faults else 200)

    @routes.post("/app-config", response_model=Verdict, openapi_extra=body)
    async def validate_settings(request: Request, extra_vars: Variables = None) -> Json:
        """Includes, files and the server's environment are out of reach."""
        return await judge(request, extra_vars or (), faults_of_settings)

    @routes.post("/job-config", response_model=Verdict, openapi_extra=body)
    async def validate_job(request: Request, extra_vars: Variables = None) -> Json:
        """Includes, files and the server's environment are out of reach, and no settings are assumed."""
        return await judge(request, extra_vars or (), faults_of_job)

    return routes


def _variables(given: Sequence[str]) -> dict[str, str | None]:
    variables: dict[str, str | None] = {}
    for piece in (piece for each in given if each for piece in each.split(",")):
        name, has_value, value = piece.strip().partition("=")
        if not re.fullmatch(r"[\w.-]+", name):
            raise HTTPException(400, "extra-vars takes names, or name=value pairs, as in extra-vars=region,limit=10")
        variables[name] = value if has_value else None
    return variables


async def _body(request: Request) -> bytes:
    """A chunked body declares no length, so it is counted as it comes."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > LARGEST:
        raise HTTPException(413, TOO_LARGE)
    content = bytearray()
    try:
        async for chunk in request.stream():
            content += chunk
            if len(content) > LARGEST:
                raise HTTPException(413, TOO_LARGE)
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    return bytes(content)

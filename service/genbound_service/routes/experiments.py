"""Submitting an experiment, which makes a job."""

from typing import Annotated, Any

from fastapi import Response
from pydantic import create_model

from genbound.errors import Damaged, NotFound
from genbound.operations import catalogue
from genbound.operations.operation import Experiment
from genbound.operations.resources import CatalogueEntry, Job
from genbound_service import calculations, job_views, submitting
from genbound_service.bodies import JsonBody
from genbound_service.routes.jobs import MAY_WAIT, deadline
from genbound_service.routing import (
    JSON,
    Call,
    described,
    json_of,
    json_response,
    keyed_router,
    problems,
    with_headers,
)

router = keyed_router()
_PURPOSE = (
    "Submit a job. The same request joins a live job, returns a succeeded one, and restarts a "
    "failed or cancelled one."
)


def _add_experiment(operation: Experiment[Any, Any]) -> None:
    job_name = operation.name.title().replace("-", "") + "Job"
    typed_job = create_model(job_name, __base__=Job[operation.result])  # type: ignore[name-defined]
    located = with_headers("Location")

    @router.post(
        f"/v1/experiments/{operation.name}",
        response_model=typed_job,
        responses={
            200: {"description": "The job has ended.", **located},
            202: {"description": "The job has not ended yet.", "model": typed_job, **located},
            **problems(NotFound, Damaged),
        },
        openapi_extra=MAY_WAIT,
        **described("run", operation, _PURPOSE),
    )
    async def run(
        call: Call,
        body: Annotated[JsonBody, *json_of(operation.request, operation.example)],
    ) -> Response:
        gateway, name = call.gateway, operation.name
        snapshot, cached = await submitting.submit(gateway, call.owner, name, body.content)
        call.release_body()
        call.scope["job"] = snapshot.run.job
        snapshot = await job_views.after_waiting(call, snapshot, deadline(call))
        job = await job_views.whole(call, snapshot, cached)
        headers = {"location": call.location(f"/v1/jobs/{snapshot.run.job}")}
        return Response(job, 200 if snapshot.record.ended else 202, headers, JSON)


for _operation in catalogue.in_order("experiments"):
    _add_experiment(catalogue.find_experiment(_operation.name))


@router.post("/v1/experiments/{name}", include_in_schema=False)
async def unknown_experiment(name: str) -> None:
    """Refuse a name that no route has, and list the experiments that there are."""
    catalogue.check_name("experiments", name)


@router.get("/v1/experiments", response_model=list[CatalogueEntry], tags=["catalogue"])
def list_experiments() -> Response:
    """List the experiments, each with its statement, assumptions, source, schema and example."""
    return json_response(calculations.catalogue_answer("experiments"))

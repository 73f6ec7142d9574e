"""Calls a Belay agent from a Python workflow. It needs only Temporal's own SDK.

Start the worker of examples/orders, and then run:

    python complaint.py localhost:7233 42 "The vase arrived in pieces."
"""

import asyncio
import sys
import uuid
from dataclasses import dataclass

from temporalio import workflow
from temporalio.client import Client
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker


@dataclass
class Request:
    harness: str
    input: str


@dataclass
class Verdict:
    refunded: bool
    reply: str


@dataclass
class Result:
    run_id: str
    status: str
    reason: str
    output: Verdict | None


@workflow.defn
class Complaint:
    @workflow.run
    async def run(self, order: str, message: str) -> Verdict:
        result: Result = await workflow.execute_child_workflow(
            "belay.Execute",
            Request(harness="complaints", input=f"The customer of order {order} writes: {message!r}"),
            task_queue="orders",
            result_type=Result,
        )
        if result.output is None:
            raise ApplicationError(f"run {result.run_id} {result.status}: {result.reason}")
        return result.output


async def main(address: str, order: str, message: str) -> None:
    client = await Client.connect(address)
    async with Worker(client, task_queue="complaints", workflows=[Complaint]):
        verdict = await client.execute_workflow(
            Complaint.run, args=[order, message], id=f"complaint-{uuid.uuid4()}", task_queue="complaints"
        )
    print(verdict.reply)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

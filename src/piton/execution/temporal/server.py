"""The calls that Piton makes to a Temporal server.

They are made on the gRPC service, not through the SDK's worker, which never says whether a
heartbeat arrived. A worker's lease rests on knowing that.
"""

import asyncio
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Any, NamedTuple, Self, TypeVar

from temporalio.api.common.v1 import ActivityType, Payload, Payloads, RetryPolicy
from temporalio.api.enums.v1 import ActivityIdConflictPolicy, ActivityIdReusePolicy, TaskQueueType
from temporalio.api.errordetails.v1 import NamespaceNotFoundFailure
from temporalio.api.failure.v1 import ApplicationFailureInfo, Failure
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice import v1 as api
from temporalio.envconfig import ClientConfigProfile
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import (
    ConnectConfig,
    GrpcCompression,
    RPCError,
    RPCStatusCode,
    ServiceClient,
)

from piton.errors import PitonError, Unavailable
from piton.execution.temporal.settings import HEARTBEAT_SECONDS, Settings

T = TypeVar("T")

ACTIVITY = "piton.attempt"
DEFAULT_ADDRESS = "localhost:7233"
# A server that was started a moment ago gets this many seconds to answer.
CONNECT_SECONDS = 5.0
RETRY = 0.25
_CALL = 10.0
_LONG_POLL = 70.0
# Temporal wants a bound. A node's own timeout is kept by the keeper on its worker.
_FOREVER = timedelta(days=3650)
_TEMPORARY = (
    *(RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED),
    *(RPCStatusCode.UNKNOWN, RPCStatusCode.INTERNAL, RPCStatusCode.ABORTED),
    RPCStatusCode.RESOURCE_EXHAUSTED,
)
_CREDENTIALS = "Check TEMPORAL_API_KEY and the TLS settings."
_ADVICE = {
    RPCStatusCode.UNAUTHENTICATED: _CREDENTIALS,
    RPCStatusCode.PERMISSION_DENIED: _CREDENTIALS,
    RPCStatusCode.NOT_FOUND: "Check TEMPORAL_NAMESPACE.",
    RPCStatusCode.UNIMPLEMENTED: "Piton needs standalone activities: see docs/guide/workers.md.",
}


class Unreachable(Unavailable):
    """The server did not answer. It may the next time."""


class ActivityGone(Exception):
    """The server has no such activity, or it has ended."""


class IdInUse(Exception):
    """An activity has that id, or has had it."""


class Task(NamedTuple):
    """An activity, as it is handed to a worker."""

    id: str
    token: bytes
    payload: bytes
    # Seconds without a heartbeat after which the server gives it up.
    lost_after: float


class Outcome(NamedTuple):
    """How an activity ended. With neither field, it timed out or was cancelled or terminated."""

    payload: bytes | None
    refusal: str | None
    timed_out: bool


class ActivityInfo(NamedTuple):
    worker: str
    # The last heartbeat, if there has been one.
    heartbeat: bytes | None
    # On the server's clock.
    scheduled_at: float


async def with_retries(call: Callable[[], Awaitable[T]], seconds: float) -> T:
    """Repeat a call until the server answers, or has been unreachable for `seconds`."""
    deadline = None
    while True:
        try:
            return await call()
        except Unreachable:
            deadline = deadline or time.monotonic() + seconds
            if time.monotonic() >= deadline:
                raise
        await asyncio.sleep(RETRY)


class Server:
    """Each method makes one try, and raises ActivityGone, IdInUse or Unavailable if it fails."""

    def __init__(self, config: ConnectConfig, namespace: str, client: ServiceClient) -> None:
        self.address = config.target_host
        self._identity = config.identity
        self._namespace = namespace
        self._service = client.workflow_service
        # Queue -> when it was asked about, and the answer.
        self._announced: dict[str, tuple[float, float]] = {}

    @classmethod
    async def connect(cls, settings: Settings, identity: str) -> Self:
        try:
            profile = ClientConfigProfile.load(override_env_vars=settings.variables)
            found = profile.to_client_connect_config()
        except (RuntimeError, OSError) as error:
            raise PitonError(f"the settings for Temporal cannot be used: {error}.") from None
        config = ConnectConfig(
            found.get("target_host", DEFAULT_ADDRESS),
            api_key=found.get("api_key"),
            tls=found.get("tls"),
            rpc_metadata=found.get("rpc_metadata", {}),
            identity=identity,
            grpc_compression=GrpcCompression.NONE,
            connect_timeout=timedelta(seconds=CONNECT_SECONDS),
            runtime=Runtime(telemetry=TelemetryConfig(logging=None)),
        )

        async def once() -> Self:
            try:
                client = await ServiceClient.connect(config)
            except (RuntimeError, ValueError) as error:
                raise _unreachable(config.target_host, str(error)) from None
            return cls(config, found.get("namespace") or "default", client)

        return await with_retries(once, min(CONNECT_SECONDS, settings.lost_after))

    async def start(self, name: str, queue: str, payload: bytes, lost_after: float) -> None:
        silence = timedelta(seconds=lost_after)
        await self._start(name, queue, input=_payloads(payload), heartbeat_timeout=silence)

    async def block_id(self, name: str) -> None:
        """Use up an id, so that a start which is still on its way is refused."""
        await self._start(name, "piton:void", schedule_to_start_timeout=timedelta(seconds=1))

    async def wait_for_outcome(self, name: str) -> Outcome | None:
        """Wait for an activity to end; None if it has not after a while."""
        request = api.PollActivityExecutionRequest(activity_id=name)
        answer = await self._call(self._service.poll_activity_execution, request, _LONG_POLL)
        if not answer.HasField("outcome"):
            return None
        failure = answer.outcome.failure
        refusal = failure.message if failure.HasField("application_failure_info") else None
        timed_out = failure.HasField("timeout_failure_info")
        return Outcome(_data(answer.outcome.result), refusal, timed_out)

    async def describe(self, name: str) -> ActivityInfo:
        request = api.DescribeActivityExecutionRequest(
            activity_id=name, include_heartbeat_details=True
        )
        info = (await self._call(self._service.describe_activity_execution, request)).info
        heartbeat = _data(info.heartbeat_details) or b"{}"
        heard = info.HasField("last_heartbeat_time")
        return ActivityInfo(
            info.last_worker_identity, heartbeat if heard else None, info.schedule_time.seconds
        )

    async def cancel(self, name: str) -> None:
        request = api.RequestCancelActivityExecutionRequest(activity_id=name, request_id=name[-64:])
        await self._call(self._service.request_cancel_activity_execution, request)

    async def terminate(self, name: str) -> None:
        request = api.TerminateActivityExecutionRequest(activity_id=name, request_id=name[-64:])
        await self._call(self._service.terminate_activity_execution, request)

    async def last_announced(self, queue: str) -> float:
        """When a worker of the queue last called `announce`, on the server's clock; else 0."""
        # Cached, since every waiting launch asks.
        asked, present = self._announced.get(queue, (-HEARTBEAT_SECONDS, 0.0))
        if time.monotonic() < asked + HEARTBEAT_SECONDS:
            return present
        request = api.DescribeTaskQueueRequest(
            task_queue=TaskQueue(name=_announce_queue(queue)),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        answer = await self._call(self._service.describe_task_queue, request)
        present = max((poller.last_access_time.seconds for poller in answer.pollers), default=0)
        self._announced[queue] = time.monotonic(), present
        return present

    async def announce(self, queue: str) -> None:
        """Show that a worker is alive, even with no free slot, by polling an always empty queue."""
        await self.poll_task(_announce_queue(queue))

    async def poll_task(self, queue: str) -> Task | None:
        """Wait for an activity; None if there is none after a while."""
        request = api.PollActivityTaskQueueRequest(task_queue=TaskQueue(name=queue))
        task = await self._call(self._service.poll_activity_task_queue, request, _LONG_POLL)
        if not task.task_token:
            return None
        lost_after = task.heartbeat_timeout.ToTimedelta().total_seconds()
        return Task(task.activity_id, task.task_token, _data(task.input) or b"", lost_after)

    async def send_heartbeat(self, task: Task, heartbeat: bytes) -> bool:
        """Whether the activity is to stop."""
        request = api.RecordActivityTaskHeartbeatRequest(
            task_token=task.token, details=_payloads(heartbeat)
        )
        answer = await self._call(self._service.record_activity_task_heartbeat, request)
        return bool(answer.cancel_requested)

    async def complete(self, task: Task, payload: bytes) -> None:
        request = api.RespondActivityTaskCompletedRequest(
            task_token=task.token, result=_payloads(payload)
        )
        await self._call(self._service.respond_activity_task_completed, request)

    async def refuse(self, task: Task, reason: str) -> None:
        """Say that nothing of the activity has run or will."""
        failure = Failure(message=reason, application_failure_info=ApplicationFailureInfo())
        request = api.RespondActivityTaskFailedRequest(task_token=task.token, failure=failure)
        await self._call(self._service.respond_activity_task_failed, request)

    async def _start(self, name: str, queue: str, **fields: Any) -> None:
        request = api.StartActivityExecutionRequest(
            activity_id=name,
            request_id=str(uuid.uuid4()),
            activity_type=ActivityType(name=ACTIVITY),
            task_queue=TaskQueue(name=queue),
            retry_policy=RetryPolicy(maximum_attempts=1),
            id_reuse_policy=ActivityIdReusePolicy.ACTIVITY_ID_REUSE_POLICY_REJECT_DUPLICATE,
            id_conflict_policy=ActivityIdConflictPolicy.ACTIVITY_ID_CONFLICT_POLICY_FAIL,
            **fields,
        )
        request.start_to_close_timeout.FromTimedelta(_FOREVER)
        await self._call(self._service.start_activity_execution, request)

    async def _call(
        self, method: Callable[..., Awaitable[T]], request: Any, seconds: float = _CALL
    ) -> T:
        request.namespace = self._namespace
        if hasattr(request, "identity"):
            request.identity = self._identity
        call = asyncio.ensure_future(method(request, timeout=timedelta(seconds=seconds)))
        if seconds != _LONG_POLL:
            # Never cancel a short call: that costs the server far more than finishing it.
            call.add_done_callback(lambda _: call.cancelled() or call.exception())
            await asyncio.wait([call])
        try:
            return await call
        except RPCError as error:
            raise self._translate(error) from None

    def _translate(self, error: RPCError) -> Exception:
        if error.status in _TEMPORARY:
            return _unreachable(self.address, error.message)
        if error.status == RPCStatusCode.ALREADY_EXISTS:
            return IdInUse()
        details = error.grpc_status.details
        no_namespace = any(each.Is(NamespaceNotFoundFailure.DESCRIPTOR) for each in details)
        if error.status == RPCStatusCode.NOT_FOUND and not no_namespace:
            return ActivityGone()
        if error.status == RPCStatusCode.FAILED_PRECONDITION and not details:
            return ActivityGone()
        said = f"the Temporal server at {self.address} refused: {error.message.rstrip('.')}."
        return Unavailable(f"{said} {_ADVICE.get(error.status, '')}".strip())


def _unreachable(address: str, said: str) -> Unreachable:
    # The transport nests its errors, and the innermost one says the most.
    causes = re.findall(r'message: "([^"]+)"|error: (\w[^{}]*?) ?\}', said)
    cause = "".join(causes[-1]) if causes else said
    return Unreachable(
        f"cannot reach the Temporal server at {address} ({cause}). Start it, as with "
        "`temporal server start-dev`, or check TEMPORAL_ADDRESS and the TLS settings."
    )


def _announce_queue(queue: str) -> str:
    return f"piton:presence:{queue}"


def _payloads(data: bytes) -> Payloads:
    return Payloads(payloads=[Payload(metadata={"encoding": b"json/plain"}, data=data)])


def _data(payloads: Payloads) -> bytes | None:
    return payloads.payloads[0].data if payloads.payloads else None

"""Jobs that run in this process, so that a test pays for importing torch only once."""

from concurrent.futures import Future

from motionmodel.errors import InputError
from motionmodel.panels.jobs import Worker
from motionmodel.workflows.messages import Message, Refusal, decode, encode
from motionmodel.workflows.worker import perform


def sent(value):
    return decode(encode(Message(value))).value


def run_jobs_here(monkeypatch):
    """Returns the list that each request is added to. Everything still passes through JSON."""
    requests = []

    def submit(_worker, workflow, request, on_event=lambda event: None):
        requests.append(request)
        job, result = Future(), sent(perform(workflow, sent(request), lambda event: on_event(sent(event))))
        if isinstance(result, Refusal):
            job.set_exception(InputError(result.cause, *result.remedies))
        else:
            job.set_result(result)
        return job

    monkeypatch.setattr(Worker, "submit", submit)
    return requests

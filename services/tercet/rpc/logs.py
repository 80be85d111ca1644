"""One structured log on standard error, for Tercet and its libraries alike."""

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

from tercet.rpc.calls import current_call
from tercet.rpc.settings import ServerSettings


def configure_logs(service: str, settings: ServerSettings) -> None:
    """Send this process's log lines to standard error, each naming the service and the request."""

    def add_origin(_logger: WrappedLogger, _method: str, event: EventDict) -> EventDict:
        if call := current_call.get():
            event["request_id"] = call.request_id
        return {"service": service, **event}

    processors: list[Processor] = [
        add_origin,
        structlog.processors.add_log_level,
        # Plain tracebacks: the richer kinds print local variables, which hold prompts and keys.
        structlog.processors.format_exc_info,
    ]
    on_terminal = sys.stderr.isatty()
    if settings.log_format == "console" or (settings.log_format == "auto" and on_terminal):
        processors += [
            structlog.processors.TimeStamper("%H:%M:%S", utc=False),
            structlog.dev.ConsoleRenderer(
                colors=on_terminal,
                pad_event_to=16,
                sort_keys=False,
                exception_formatter=structlog.dev.plain_traceback,
            ),
        ]
    else:
        processors += [structlog.processors.TimeStamper("iso"), structlog.processors.JSONRenderer()]

    structlog.configure(
        processors=processors,
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, processors[-1]],
            foreign_pre_chain=processors[:-1],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)

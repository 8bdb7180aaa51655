"""SGLang. Its `/health` generates a token and takes a second, so hostd asks that only as a last resort."""

from contextlib import suppress
from http import HTTPStatus

from hostd.machine.processes import Process
from hostd.servers.command_lines import fraction_among, port_in, positional, program_and_arguments, program_name
from hostd.servers.config_files import options_with_file
from hostd.servers.openai_style import OpenAiStyle
from hostd.servers.protocol import Launch, Observation
from hostd.servers.server import Server, ServiceError

_SHORTEST_FORMS = {"mem-fraction-static": "mem-f", "model-path": "model-p"}


class SGLang(OpenAiStyle):
    kind = "sglang"
    default_port = 30000
    share_option = "--mem-fraction-static"
    start_peak_fraction = worst_peak_fraction = 1 / 3  # one owner saw it take 25 to 40 GB outside its share
    idles_quietly = False  # its scheduler spins
    monitoring_routes = ("health", "ready", "ping", "metrics", "get_load", "/v1/loads")
    serving_routes = (
        *("v1", "generate", "encode", "classify", "invocations", "tokenize", "detokenize"),
        *("model_info", "get_model_info", "docs", "redoc", "openapi.json"),
    )

    def is_engine(self, process: Process) -> bool:
        return bool(process.command) and process.command[0].startswith("sglang::scheduler")

    def recognise(self, process: Process) -> Launch | None:
        program, arguments = program_and_arguments(process.command)
        is_serve_command = program_name(program) == "sglang" and arguments[:1] == ("serve",)
        is_module = program == "sglang.launch_server" or program.endswith("sglang/launch_server.py")
        if not (is_serve_command or is_module) or "--help" in arguments or "-h" in arguments:
            return None
        options, is_whole = options_with_file(process, arguments, _SHORTEST_FORMS)
        share = fraction_among([options.get("mem-fraction-static")])
        # A later node answers only a health route, which says 200 while it still loads.
        speaks_http = "grpc-mode" not in options and options.get("node-rank", "0") == "0"
        return Launch(
            port=port_in(options) if speaks_http else None,
            host=options.get("host"),
            uses_tls="ssl-certfile" in options,
            share=share,
            lacks_share=share is None and is_whole,
            model=options.get("model-path")
            or options.get("model")
            or (positional(arguments[1:]) if is_serve_command else None),
            speaks_http=speaks_http,
        )

    async def observe(self, server: Server) -> Observation:
        await _check_ready(server)
        with suppress(ServiceError):  # an older release has no such route
            loads = (await server.get("/v1/loads"))["loads"]
            return Observation(
                kv_cache_usage=max((each["token_usage"] for each in loads), default=None),
                requests_running=sum(each["num_running_reqs"] for each in loads),
                requests_waiting=sum(each["num_waiting_reqs"] for each in loads),
            )
        return Observation()

    async def is_busy(self, server: Server) -> bool:
        seen = await self.observe(server)
        return bool(seen.requests_running or seen.requests_waiting)


ADAPTER = SGLang()


async def _check_ready(server: Server) -> None:
    for route in ("/ready", "/get_model_info"):
        try:
            await server.text(route)
            return
        except ServiceError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.UNAUTHORIZED):
                raise
    await server.text("/health")

"""TensorRT-LLM's `trtllm-serve`. Its KV cache takes a fraction of whatever is free, so it has no share of the total."""

from hostd.machine.processes import Process
from hostd.servers.command_lines import long_options, port_in, positional, program_and_arguments, program_name
from hostd.servers.openai_style import OpenAiStyle
from hostd.servers.protocol import Launch, Observation
from hostd.servers.server import Server


class TensorRtLlm(OpenAiStyle):
    kind = "trtllm"
    default_port = 8000
    idles_quietly = False
    monitoring_routes = ("health", "version", "metrics", "prometheus", "perf_metrics")
    serving_routes = ("v1", "docs", "redoc", "openapi.json")

    def recognise(self, process: Process) -> Launch | None:
        program, arguments = program_and_arguments(process.command)
        is_its_program = program_name(program) == "trtllm-serve" or program == "tensorrt_llm.commands.serve"
        if not is_its_program or "--help" in arguments or arguments[:1] == ("disaggregated",):  # that only routes
            return None
        options = long_options(arguments)
        return Launch(
            port=None if "grpc" in options else port_in(options),
            host=options.get("host"),
            model=positional(arguments[1:] if arguments[:1] == ("serve",) else arguments),
            speaks_http="grpc" not in options,
        )

    async def observe(self, server: Server) -> Observation:
        await server.text("/health")  # not /metrics, which hands each figure to only one reader
        return Observation()


ADAPTER = TensorRtLlm()

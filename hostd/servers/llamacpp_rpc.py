"""llama.cpp's `rpc-server`, which holds layers for a llama-server on another box."""

from hostd.machine.processes import Process
from hostd.servers.command_lines import long_options, port_in, program_and_arguments, program_name
from hostd.servers.protocol import Adapter, Launch, Observation
from hostd.servers.server import Server, ServiceError

_LONG_FORMS = {"-p": "--port", "-H": "--host"}


class LlamaCppRpc(Adapter):
    kind = "llamacpp-rpc"
    serves_models = False

    def recognise(self, process: Process) -> Launch | None:
        program, arguments = program_and_arguments(process.command)
        if program_name(program) not in ("rpc-server", "llama-rpc-server", "ggml-rpc-server"):
            return None
        options = long_options(tuple(_LONG_FORMS.get(word, word) for word in arguments))
        return Launch(port_in(options) or 50052, options.get("host"), speaks_http=False)

    async def observe(self, server: Server) -> Observation:
        raise ServiceError("rpc-server speaks no HTTP")


ADAPTER = LlamaCppRpc()

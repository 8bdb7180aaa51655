from tests.support.models import safetensors_loader, write_model


def prepare(reader):
    write_model(reader.home / "models/speech", shards=1, shard_mib=64)
    shards = write_model(reader.home / "models/small", shards=4, shard_mib=64)
    _, _, loader, *names = safetensors_loader(shards)
    reader.write("infer.py", f"import sys; sys.argv[1:] = {names}" + loader.rpartition("print(")[0])

def prepare(reader):
    reader.script("train.py", "hold_gib(55); time.sleep(600)")
    reader.box.env["VLLM_MODEL"] = "Qwen/Qwen3-32B"

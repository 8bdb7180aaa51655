def prepare(reader):
    (reader.box.folder / "hold start").touch()  # so vLLM stays in its start
    reader.write("make.py", "")

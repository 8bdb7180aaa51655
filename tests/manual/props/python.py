def prepare(reader):
    reader.script("train.py", "print('epoch 1: loss 2.31')")

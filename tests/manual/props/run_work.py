def prepare(reader):
    # A daemon reads memory at least every two seconds, so that is long enough for a peak to be seen.
    reader.script("embed.py", "hold_gib(6); time.sleep(2.5); print('embedded 1200 documents')")
    reader.script("train.py", "hold_gib(6 if sys.argv[1:] else 66); print('epoch 1: loss 2.31'); time.sleep(600)")
    reader.script("evaluate.py", "print('accuracy: 0.91')")

"""A small fine-tune that can be interrupted: `hostd submit --preemptible -- python fine_tune.py MODEL TEXT STEPS`.

It trains the last layer of a causal language model on the lines of a text file, and leaves its checkpoints in `tuned/`.
"""

import sys
from pathlib import Path

from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    Trainer,
    TrainingArguments,
)
from transformers.trainer_utils import get_last_checkpoint

model_name, text_file, steps = sys.argv[1:]
tokenizer = AutoTokenizer.from_pretrained(model_name)
model = AutoModelForCausalLM.from_pretrained(model_name, dtype="float32").requires_grad_(False)
model.model.layers[-1].requires_grad_(True)
lines = filter(None, Path(text_file).read_text(encoding="utf-8").splitlines())

arguments = TrainingArguments(
    output_dir="tuned",
    max_steps=int(steps),
    per_device_train_batch_size=1,
    logging_steps=1,
    disable_tqdm=True,
    enable_jit_checkpoint=True,  # on SIGTERM, save a checkpoint and stop
)
trainer = Trainer(
    model,
    arguments,
    DataCollatorForLanguageModeling(tokenizer, mlm=False),
    train_dataset=[tokenizer(line, truncation=True, max_length=128) for line in lines],
)
trainer.train(resume_from_checkpoint=get_last_checkpoint("tuned"))

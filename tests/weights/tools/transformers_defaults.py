"""Rewrite hostd/models/attention/families.json with the values that Transformers gives to keys a config leaves out.

Run it from the repository's root, in an environment that has torch and transformers:

    python -m tests.weights.tools.transformers_defaults
"""

import dataclasses
import inspect
import json
import re
from pathlib import Path

import transformers
from transformers.models.auto import modeling_auto

from hostd.models.attention import families
from hostd.models.attention import layer_types as types

FOLDER = Path(families.__file__).parent
# hostd does not work out these families' caches, so it should go on saying that it does not know them.
NOT_UNDERSTOOD = """
    blt cpmant dory hrm_text inkling2_loop_text reformer rwkv xlnet xlstm zamba zaya prophetnet git evolla idefics
    pi0 pi05 unlimited_ocr_text musicgen_decoder musicgen_melody_decoder kosmos_2_text_model kosmos_2_5_text_model
    pix2struct_text_model blip_text_model pp_formulanet_text udop t5gemma2_decoder trocr gemma4_assistant
""".split()  # noqa: SIM905
# What their configs work out in code, or their models do whatever the config says.
SUPPLEMENTS = {
    **dict.fromkeys(("mamba", "mamba2", "falcon_mamba", "bamba"), {"layer_cycle": [types.RECURRENT]}),  # noqa: RUF024
    **dict.fromkeys(("gemma4_text", "gemma4_unified_text", "diffusion_gemma_text"), {"global_head_dim": 512}),  # noqa: RUF024
    "falcon_h1": {"layer_cycle": [types.HYBRID]},
    "nemotron_h": {"layer_cycle": None},
    "mllama_text_model": {"cross_attention_layers": [3, 8, 13, 18, 23, 28, 33, 38]},
}
# A key matters if the code that reads a config names it.
READ_KEYS = {
    key
    for name in ("in_config.py", "layer_types.py")
    for key in re.findall(r'"(\w+)"', (FOLDER / name).read_text())
    if key not in ("model_type", "num_heads", "attention", "is_decoder", "is_encoder_decoder")
}


def declared_defaults(config_class):
    """Return what the class declares, as opposed to what it derives from its other keys."""
    declared = {each.name: each.default for each in dataclasses.fields(config_class)}
    declared |= {name: each.default for name, each in inspect.signature(config_class.__init__).parameters.items()}
    usable = {key: value for key, value in declared.items() if isinstance(value, int | float | tuple | list)}
    return {
        key: value
        for key, value in families.with_usual_names(usable).items()
        if key.removeprefix("swa_") in READ_KEYS and (value or key == "use_sliding_window")
    }


def layer_cycle(config):
    """Return the shortest run of layer types that, repeated, gives the default. A last layer may break it."""
    kinds = getattr(config, "layer_types", None) or getattr(config, "layers_block_type", None)
    if not kinds:  # then any window that it is given holds for all layers
        return [types.SLIDING] if hasattr(config, "sliding_window") else None
    period = next(
        n for n in range(1, len(kinds) + 1) if all(kinds[at] == kinds[at % n] for at in range(len(kinds) - 1))
    )
    return None if set(kinds) == {types.FULL} else kinds[:period]


def main():
    decoders = {**modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES}
    decoders |= modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    encoders = modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    defaults, text_families = {}, {}
    for model_type in sorted({*decoders, *encoders} - {*NOT_UNDERSTOOD}):
        outer = transformers.AutoConfig.for_model(model_type)
        config = outer.get_text_config(decoder=True)
        if config.model_type in NOT_UNDERSTOOD or getattr(outer, "is_encoder_decoder", False):
            continue
        own = declared_defaults(type(config)) | {"layer_cycle": layer_cycle(config)}
        if model_type in encoders:
            own = {"is_encoder": True, "max_position_embeddings": own.get("max_position_embeddings")}
        own |= SUPPLEMENTS.get(config.model_type, {})
        defaults[config.model_type] = {key: value for key, value in own.items() if value is not None}
        if config.model_type != model_type:
            text_families[model_type] = config.model_type
    rows = ",\n".join(
        f"{json.dumps(name)}: {json.dumps(own, sort_keys=True)}" for name, own in sorted(defaults.items())
    )
    head = f'"transformers": "{transformers.__version__}",\n"text_families": {json.dumps(text_families)}'
    (FOLDER / "families.json").write_text(f'{{\n{head},\n"defaults": {{\n{rows}\n}}}}\n')


if __name__ == "__main__":
    main()

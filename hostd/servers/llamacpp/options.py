"""llama-server's options, and what they say about its memory."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hostd.models.attention.layout import CacheSettings
from hostd.models.estimate import Serving
from hostd.models.loaders import count_in
from hostd.servers.command_lines import long_options

KV_TYPES = ("f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl")

_OTHER_FORMS = {
    "--model": ("-m",),
    "--alias": ("-a",),
    "--hf-repo": ("-hf", "-hfr"),
    "--ctx-size": ("-c",),
    "--parallel": ("-np",),
    "--ubatch-size": ("-ub",),
    "--cache-type-k": ("-ctk",),
    "--cache-type-v": ("-ctv",),
    "--kv-unified": ("-kvu",),
    "--fit": ("-fit",),
    "--mmproj": ("-mm",),
    "--model-draft": ("-md", "--spec-draft-model", "-hfd", "-hfrd", "--hf-repo-draft", "--spec-draft-hf"),
    "--cache-type-k-draft": ("-ctkd", "--spec-draft-type-k"),
    "--cache-type-v-draft": ("-ctvd", "--spec-draft-type-v"),
}
_LONG_FORMS = {other: long for long, others in _OTHER_FORMS.items() for other in others}
_VARIABLES = {"N_PARALLEL": "parallel", "UBATCH": "ubatch-size"}  # the rest are named as their options are
_OFF = ("0", "off", "false", "disabled")
_AUTOMATIC_SLOTS, _USUAL_BATCH_TOKENS, _LEAST_FITTED_CONTEXT = 4, 512, 4096


def options_in(words: Sequence[str]) -> dict[str, str]:
    return long_options(tuple(_LONG_FORMS.get(word, word) for word in words))


def serving_in(command: Sequence[str], environment: Mapping[str, str]) -> Serving:
    options = _options_among(environment) | options_in(command)
    slots = count_in(options.get("parallel"))
    # Slots that were asked for get a part of the context each, unless they are told to share it.
    parts = slots if slots and "kv-unified" not in options else 1
    cache = CacheSettings(
        sequences=slots or _AUTOMATIC_SLOTS,
        batch_tokens=parts * (count_in(options.get("ubatch-size")) or _USUAL_BATCH_TOKENS),
        keeps_all_tokens="swa-full" in options,
    )

    def typed(suffix: str) -> CacheSettings:
        key_type, value_type = (options.get(f"cache-type-{part}{suffix}", "f16") for part in "kv")
        return replace(cache, key_type=key_type, value_type=value_type)

    # With no -c it takes all that the model allows, and --fit shortens that if memory is short. -c 0 forbids that.
    fits = options.get("fit") not in _OFF
    least_context = parts * (count_in(options.get("fit-ctx")) or _LEAST_FITTED_CONTEXT)
    return Serving(
        count_in(options.get("ctx-size")),
        full_contexts=parts if fits else 1,
        least_context=least_context if fits and "ctx-size" not in options else None,
        cache=typed(""),
        companions=tuple(options[name] for name in ("model-draft", "mmproj") if options.get(name)),
        draft_cache=typed("-draft"),
    )


def _options_among(environment: Mapping[str, str]) -> dict[str, str]:
    """Its container image is usually set up by variables, such as LLAMA_ARG_CTX_SIZE."""
    own = {
        name.removeprefix("LLAMA_ARG_"): value for name, value in environment.items() if name.startswith("LLAMA_ARG_")
    }
    options = {_VARIABLES.get(name, name.lower().replace("_", "-")): value for name, value in own.items()}
    return {
        name: value for name, value in options.items() if name not in ("kv-unified", "swa-full") or value not in _OFF
    }

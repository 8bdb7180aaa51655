"""A model's attention, from its GGUF metadata. Sizes are those of llama.cpp, which supplies what a file leaves out."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from hostd.models.attention.layout import UNKNOWN_FAMILY, UNUSABLE, Attention, Layer, counted, every, layer_count, size

_STATE_BYTES = 4  # of an element
_FULL, _OTHER = "full", "other"

# One layer in each period sees the whole context: the last, or else the first. A period of 0 has none.
_WINDOW_PERIODS = {
    **dict.fromkeys(("gemma2", "gpt-oss", "gptoss"), 2),
    **dict.fromkeys(("afmoe", "cohere2", "cohere2moe", "exaone-moe", "exaone4", "laguna", "limite", "llama4"), 4),
    **dict.fromkeys(("mellum", "muse-glimmer", "olmo2", "olmo3", "smallthinker"), 4),
    "gemma3n": 5,
    "ricursive": 5,
    "gemma3": 6,
    "gemma4": 6,
    "plamo3": 8,
    "lfm2": 0,
    "deepseek4": 0,
}
_FULL_LAYER_FIRST = ("cohere2moe", "laguna", "smallthinker")
_USUAL_WINDOWS = {"gemma2": 4096, "llama4": 8192, "exaone-moe": 128}
_LINEAR_EVERY_FOURTH = ("qwen3next", "qwen35", "qwen35moe", "qwen4exp", "clover_moe")
_RECURRENT = ("mamba", "mamba2", "rwkv6", "rwkv6qwen2", "rwkv7", "arwkv7")
_WITHOUT_CACHE = """
    bert jina-bert-v2 jina-bert-v3 nomic-bert nomic-bert-moe neo-bert eurobert modern-bert gemma-embedding
    gemma-embedding2 dream llada llada-moe rnd1
""".split()  # noqa: SIM905
# Their metadata says all that there is to say.
_SELF_DESCRIBED = """
    apertus arcee arctic baichuan bailingmoe bailingmoe2 bailingmoe3 beam bitnet bloom chameleon chatglm codeshell
    cogvlm command-r dbrx deci deepseek deepseek2 deepseek32 domynedge dots1 ernie4_5 ernie4_5-moe exaone falcon
    falcon-h1 flint gemma glm-dsa glm4 glm4moe glm4moelite gpt2 gptj gptneox granite granite_swa granitehybrid
    granitemoe grok grovemoe hunyuan-dense hunyuan-moe hunyuan_vl hy_v3 hy_v4 internlm2 jais jais2 jamba kimi-k3
    kimi-linear kolibri1 lfm2moe lfm3 llama llama-embed maincoder maple mimo2 minicpm minicpm3 minimax-m2 mistral3
    mistral4 mpt muse-spark nanbeige nemotron nemotron_h nemotron_h_moe olmo olmoe openelm orion paddleocr
    pangu-embedded phi2 phi3 phimoe plamo plamo2 plm qwen qwen2 qwen25vl qwen2moe qwen2vl qwen3 qwen3moe qwen3vl
    qwen3vlmoe refact seed_oss smollm3 spark2_5 stablelm starcoder starcoder2 step35 xverse
""".split()  # noqa: SIM905
_KNOWN = {*_WINDOW_PERIODS, *_LINEAR_EVERY_FOURTH, *_RECURRENT, *_SELF_DESCRIBED}
# Ollama gives null for a list unless it is asked verbosely.
_PER_LAYER_KEYS = ("head_count", "head_count_kv", "sliding_window_pattern")


def attention_in_gguf(metadata: Mapping[str, Any]) -> Attention | None:
    if "general.architecture" not in metadata:
        return None
    architecture = str(metadata["general.architecture"])
    own = {key.removeprefix(f"{architecture}.").removeprefix("attention."): value for key, value in metadata.items()}
    try:
        longest = size(own.get("context_length") or 0) or None
        if architecture in _WITHOUT_CACHE:
            return Attention(architecture, [], longest)
        doubts = [] if architecture in _KNOWN else [UNKNOWN_FAMILY]
        doubts += [f"it was not told each layer's {key}" for key in _PER_LAYER_KEYS if own.get(key, 0) in (None, [])]
        layers = counted(_Model(architecture, own).caches())
        loops = size(own.get("num_loops") or 1)
        return Attention(architecture, [(layer, count * loops) for layer, count in layers] or None, longest, doubts)
    except UNUSABLE:
        return Attention(architecture)


class _Model:
    def __init__(self, architecture: str, own: Mapping[str, Any]) -> None:
        self._architecture = architecture
        self._own = own
        # The last blocks may be for predicting further tokens, and have no cache unless they draft.
        self._count = layer_count(own["block_count"]) - self._number("nextn_predict_layers")

    def caches(self) -> Iterator[Layer]:
        windows, is_linear = self._windows(), self._linear_layers()
        for layer in range(self._count):
            is_recurrent = is_linear[layer] or not self._kv_heads(layer)
            # In Nemotron-H, a layer that does not attend is either Mamba or a feed-forward one.
            is_feed_forward = self._architecture.startswith("nemotron_h") and self._number("feed_forward_length", layer)
            if (is_recurrent and not is_feed_forward) or self._architecture == "falcon-h1":
                yield Layer(state_bytes=self._state_elements() * _STATE_BYTES)
            if not is_recurrent and layer < self._layers_with_own_cache():
                yield from self._attending(layer, windows[layer])

    def _attending(self, layer: int, window: int | None) -> Iterator[Layer]:
        suffix = "_swa" if window and "key_length_swa" in self._own else ""
        usual_size = self._number("key_length") or self._number("embedding_length") // self._most_heads()
        key_size, value_size = (self._number(f"{each}_length{suffix}") or usual_size for each in ("key", "value"))
        index_size, heads = self._number("indexer.key_length"), self._kv_heads(layer)
        if not key_size:
            raise ValueError(key_size)
        if self._own.get("compress_ratios") and self._architecture.startswith("deepseek4"):
            yield Layer(key_size, window=window)
            if ratio := self._number("compress_ratios", layer):
                yield Layer((key_size + index_size * (ratio == 4)) / ratio)
            return
        keys_and_values = Layer(heads * key_size, heads * value_size, window)
        is_latent = self._own.get("key_length_mla")  # then the key is one compressed vector, which holds the value too
        yield replace(keys_and_values, key_elements=key_size, value_elements=0) if is_latent else keys_and_values
        if index_size and not window and (not self._own.get("indexer.types") or self._number("indexer.types", layer)):
            yield Layer(index_size)

    def _windows(self) -> list[int | None]:
        """Without a pattern, llama.cpp keeps every token even of a model that has a window."""
        architecture = self._architecture
        window = size(self._own.get("sliding_window", _USUAL_WINDOWS.get(architecture)) or 0) or None
        pattern = self._own.get("sliding_window_pattern") or _WINDOW_PERIODS.get(architecture, 1)
        if architecture == "exaone4":  # only its 32B size slides
            window = (window or 4096) if self._count == 64 else None
        if not isinstance(pattern, list):
            at = 0 if architecture in _FULL_LAYER_FIRST else -1
            pattern = [each == _OTHER for each in every(pattern, _FULL, _OTHER, self._count, at)]
        return [window if slides else None for slides in pattern]

    def _linear_layers(self) -> list[bool]:
        if isinstance(listed := self._own.get("recurrent_layers"), list):
            return listed
        if self._architecture in _RECURRENT:
            return [True] * self._count
        period = self._number("full_attention_interval") or (4 if self._architecture in _LINEAR_EVERY_FOURTH else 1)
        if isinstance(self._own.get("head_count_kv"), list) and 0 in self._own["head_count_kv"]:
            period = 1  # the list tells
        return [each == _OTHER for each in every(period, _FULL, _OTHER, self._count)]

    def _layers_with_own_cache(self) -> int:
        return 20 if self._architecture == "gemma3n" else self._count - self._number("shared_kv_layers")

    def _state_elements(self) -> int:
        number, hidden = self._number, self._number("embedding_length")
        if head_size := number("wkv.head_size"):
            return ((number("token_shift_count") or 2) + head_size) * hidden
        if width := number("shortconv.l_cache"):
            return (width - 1) * hidden
        history = (number("ssm.conv_kernel") or 4) - 1
        if head_size := number("kda.head_dim"):
            return (3 * history + head_size) * self._most_heads() * head_size
        inner, state = number("ssm.inner_size"), number("ssm.state_size")
        return history * (inner + 2 * number("ssm.group_count") * state) + inner * state

    def _kv_heads(self, layer: int) -> int:
        is_given = self._own.get("head_count_kv") not in (None, [])
        return self._number("head_count_kv" if is_given else "head_count", layer)

    def _most_heads(self) -> int:
        heads = self._own["head_count"]
        return size(max(heads) if isinstance(heads, list) else heads)

    def _number(self, key: str, layer: int = 0) -> int:
        """A key may have one value for each layer."""
        value = self._own.get(key) or 0
        return size(value[layer] if isinstance(value, list) else value)

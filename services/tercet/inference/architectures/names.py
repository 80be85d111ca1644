"""What a file calls each of a model's tensors."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TensorNames:
    """Names without `.weight` or `.bias`. A tuple lists the parts of a joined projection.

    The defaults are those of a Llama checkpoint. The names after `layer` are inside one layer.
    """

    embedding: str = "embed_tokens"
    position_embedding: str | None = None
    final_norm: str = "norm"
    head: str = "lm_head"
    layer: str = "layers.{}."
    attention_norm: str = "input_layernorm"
    qkv: tuple[str, ...] = ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")
    query_norm: str | None = None
    key_norm: str | None = None
    attention_output: str = "self_attn.o_proj"
    attention_output_norm: str | None = None
    mlp_norm: str = "post_attention_layernorm"
    mlp_input: tuple[str, ...] = ("mlp.gate_proj", "mlp.up_proj")
    mlp_output: str = "mlp.down_proj"
    mlp_output_norm: str | None = None
    # Added to every norm's stored weight.
    norm_offset: float = 0.0
    # The layers' matrices are stored as [inputs, outputs].
    transposed: bool = False
    # Queries and keys pair dimension 2i with 2i + 1 for rotary.
    interleaved_rotary: bool = False

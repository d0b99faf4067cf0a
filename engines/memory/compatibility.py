"""Which of vLLM-Omni's accelerators cannot work with a Cosmos3 checkpoint, and which would do nothing."""

from collections.abc import Iterator

from engines.generator.engine_args import TOWERS, WHILE_LOADING, GeneratorArgs, methods_in, stray_components
from engines.memory.footprints import GeneratorFootprint

CACHE_BACKENDS = ("cache_dit", "sea_cache")


def conflicts(args: GeneratorArgs, model: GeneratorFootprint) -> Iterator[str]:
    """The engine finds most of these only after it has loaded the weights."""
    if args.caches_steps and args.cache_backend not in CACHE_BACKENDS:
        yield f"cache-backend {args.cache_backend} does not support Cosmos3. Use {' or '.join(CACHE_BACKENDS)}."
    if args.pipeline_parallel_size > 1:
        yield "pipeline-parallel-size does not split Cosmos3. Use tensor-parallel-size."
    if args.diffusion_offload_config.get("mode") == "module":
        yield "diffusion-offload-config cannot offload Cosmos3 by module. Use enable-cpu-offload."
    if args.diffusion_kv_cache_dtype not in (None, "auto", "float"):
        yield "diffusion-kv-cache-dtype works only on Ascend NPUs. Remove it."
    if args.cfg_parallel_size > 1 and model.is_distilled:
        yield "cfg-parallel-size has nothing to split: a distilled checkpoint has no guidance. Use ulysses-degree."
    # Tensor parallelism deals out the heads, and Ulysses then deals out each GPU's.
    tensor, heads = args.tensor_parallel_size, model.kv_heads
    if heads % tensor:
        yield f"tensor-parallel-size {tensor} does not divide its {heads} key-value heads. Use {_divisors(heads)}."
    elif args.ulysses_mode == "strict" and heads // tensor % args.ulysses_degree:
        left = f" that tensor-parallel-size {tensor} leaves on a GPU" * (tensor > 1)
        yield (
            f"ulysses-degree {args.ulysses_degree} does not divide the {heads // tensor} key-value heads{left}. "
            f"Use {_divisors(heads // tensor)}, or ulysses-mode advanced_uaa."
        )
    if model.stored_format:
        return
    for name in stray_components(args.quantization):
        yield f"quantization names {name}, which is not a method's table or one of {', '.join(TOWERS)}."
    for method in methods_in(args.quantization):
        if method not in WHILE_LOADING:
            yield f"quantization {method} cannot be made of this checkpoint while it loads. Use fp8 or int8."


def _divisors(number: int) -> str:
    return " or ".join(str(divisor) for divisor in range(1, number + 1) if number % divisor == 0)


def cautions(args: GeneratorArgs, model: GeneratorFootprint, *, on_gpu: bool) -> Iterator[str]:
    """The engine starts with these, and does less than they ask for."""
    if args.cache_config and not args.caches_steps:
        yield "cache-config has no effect without a cache-backend."
    if model.stored_format and methods_in(args.quantization):
        yield "quantization saves nothing: the checkpoint is quantised already."
    if args.offload and not on_gpu:
        yield "offload frees no memory on a CPU."
    elif args.offload == "layers" and args.enable_cpu_offload:
        yield "enable-cpu-offload has no effect beside layerwise offload."
    if args.cfg_parallel_size > 2:  # With the prompt, with the negative prompt, and in transfer without the control.
        idle = "a step has two passes, and 3 in transfer"
        yield f"cfg-parallel-size {args.cfg_parallel_size} leaves GPUs without work: {idle}."
    if args.gpu_count > args.gpus_at_work and not args.use_hsdp and not args.enable_distributed_layerwise_offload:
        yield f"a render uses only {args.gpus_at_work} of its {args.gpu_count} GPUs. Use --generator-replicas."
    if args.vae_patch_parallel_size > args.gpu_count:
        yield f"vae-patch-parallel-size adds no GPUs, so it acts as {args.gpu_count}."
    if args.vae_patch_parallel_size > 1 and args.vae_use_tiling is False:
        yield "vae-patch-parallel-size turns VAE tiling on."
    if args.ring_degree > 1:
        yield f"with ring-degree, a render fails unless {args.sequence_degree} divides its tokens. Ulysses pads them."

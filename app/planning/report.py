"""Says what a deployment will load, where, and why."""

from collections.abc import Iterator, Sequence

from app.planning.accelerators import describe_accelerators
from app.planning.deployment import Deployment, GeneratorPlan, ReasonerPlan
from engines.base.arguments import as_flags
from engines.memory.footprints import gib


def describe(deployment: Deployment) -> Iterator[str]:
    for index, gpu in enumerate(deployment.gpus):
        yield f"GPU {index}: {f'{gpu.name}, ' * bool(gpu.name)}{gib(gpu.total_bytes)}, {gib(gpu.free_bytes)} free"
    for reasoner in deployment.reasoners:
        yield from _reasoner(reasoner)
    for generator in deployment.generators:
        yield from _generator(generator)
    if deployment.host.total:
        yield f"Host memory: about {deployment.host}"


def _reasoner(plan: ReasonerPlan) -> Iterator[str]:
    place = "other hosts" if plan.model.entry.urls else _place(plan.fit.devices)
    yield f"Reasoner {plan.name} ({plan.model.family.name}) on {place}"
    if flags := plan.flags(plan.fit):
        yield f"  Filled in: {flags}"
    yield from (f"  {reason}" for reason in plan.fit.reasons)


def _generator(plan: GeneratorPlan) -> Iterator[str]:
    workers = plan.fit.workers
    count = "1 worker" if len(workers) == 1 else f"{len(workers)} workers"
    yield f"Generator {plan.name}: {count} on {', '.join(dict.fromkeys(map(_place, workers))) or 'this host'}"
    if plan.fit.arguments:
        yield f"  Filled in: {as_flags(plan.fit.arguments, 'generator-')}"
    yield from (f"  {reason}" for reason in plan.fit.reasons)
    if workers:
        yield from (f"  {line}" for line in describe_accelerators(plan.spec))


def _place(devices: Sequence[int]) -> str:
    return f"GPU {'+'.join(map(str, devices))}" if devices else "the CPU"

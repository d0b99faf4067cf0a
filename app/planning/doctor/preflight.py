"""Checks the machine and the models before anything is downloaded. `doctor` prints this, and a start acts on it."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from app.config.settings import Entry, GeneratorEntry, ReasonerEntry, Settings, SettingsError
from app.planning.catalog import Role, ServedModel
from app.planning.deployment import Deployment, check_arguments, plan_deployment, with_remote_model
from app.planning.doctor import checks
from app.planning.doctor.checks import Finding, Weights, blockers, recording, warning
from app.planning.models import stored_checkpoint
from app.planning.report import describe
from engines.base.checkpoints import Checkpoint, Unreachable
from engines.base.errors import StartFailed
from engines.base.hardware import Build, Hardware
from engines.base.processes import prepare_environment
from engines.generator.profile import read_profile
from engines.memory.published import DEFAULT_REASONERS, PUBLISHED

LABELS = {"ok": "ok", "warning": "WARNING", "blocker": "BLOCKS"}


class Preflight:
    def __init__(self, settings: Settings, hardware: Hardware, *, installs_engines: bool = False) -> None:
        self._settings = settings
        self._hardware = hardware
        self._installs_engines = installs_engines
        self._findings: list[Finding] = []
        self._weights: dict[ServedModel, Weights] = {}

    def run(self, *, asks_engines: bool = True) -> tuple[list[Finding], Deployment | None]:
        """There is a deployment unless a finding blocks the start."""
        with recording(self._findings, "Reasoner"):
            self._settings = with_remote_model(self._settings)
        self._findings += checks.check_machine(self._settings, self._hardware)
        deployment = self._plan()
        needs = self._check_resources(deployment)
        if deployment and deployment.generator_is_default and deployment.reasoners and deployment.generators:
            deployment, needs = self._drop_blocked_generator(deployment, needs)
        # The plan stops at the first model that it cannot read, and that model's own check says the same.
        self._findings = [found for found in self._findings if found.text not in {need.text for need in needs}] + needs
        if deployment and asks_engines and not any(finding.topic == "Engines" for finding in blockers(self._findings)):
            with recording(self._findings, "Arguments"):
                check_arguments(deployment)
        if deployment:
            self._findings += [warning("Plan", notice) for notice in deployment.notices]
            downloads = {model: weights.downloads for model, weights in self._weights.items()}
            deployment = replace(deployment, downloads=downloads)
        return list(dict.fromkeys(self._findings)), deployment

    def _plan(self, without_generator: Deployment | None = None) -> Deployment | None:
        settings, hardware = self._settings, self._hardware
        with recording(self._findings, "Plan"):
            if settings.named_generators() is None and settings.generator_replicas == 0:
                remedy = "name the model that the workers render with in --generator."
                raise SettingsError(f"With --generator-replicas 0, {remedy}")
            is_defaulted = bool(settings.defaulted_roles())
            if hardware.gpus or not is_defaulted:
                return plan_deployment(
                    settings,
                    hardware.gpus if hardware.on_gpu or is_defaulted else (),
                    self._open,
                    hardware.memory.available_bytes if hardware.memory else None,
                    [plan.model for plan in without_generator.reasoners] if without_generator else None,
                )
        return None

    def _open(self, entry: Entry) -> Checkpoint:
        """A model that the hub withholds is planned by its published shape, to find what else is in the way."""
        stored = stored_checkpoint(entry)
        if stored.source in PUBLISHED:
            try:
                read_profile(stored) if isinstance(entry, GeneratorEntry) else stored.config("config.json")
            except Unreachable:
                return PUBLISHED[stored.source]
            except StartFailed:
                # The cache may hold only the reasoner's part of it, which must not stop a start that does not name it.
                if isinstance(entry, GeneratorEntry) and self._settings.named_generators() is None:
                    return PUBLISHED[stored.source]
                raise
        return stored

    def _check_resources(self, deployment: Deployment | None) -> list[Finding]:
        models = []
        for entry in self._entries(deployment):
            role: Role = "reasoner" if isinstance(entry, ReasonerEntry) else "generator"
            if (model := ServedModel(entry.served_name, role)) not in self._weights:
                self._weights[model] = Weights(entry)
            models.append(self._weights[model])
        findings = [finding for weights in models for finding in weights.findings]
        findings += checks.check_disk(models, installs_engines=self._installs_engines)
        if deployment and self._hardware.memory:
            findings += checks.check_memory(deployment, self._hardware.memory)
        return findings

    def _entries(self, deployment: Deployment | None) -> Sequence[ReasonerEntry | GeneratorEntry]:
        if deployment:
            reasoners = [plan.model.entry for plan in deployment.reasoners]
            return [*reasoners, *(plan.model.entry for plan in deployment.generators)]
        settings, hardware = self._settings, self._hardware
        if settings.named_reasoners() is None and (hardware.gpus or (hardware.gpu_fault and not hardware.driver)):
            # Once the GPU works, it is at least this one.
            return [settings.completed(ReasonerEntry(model=DEFAULT_REASONERS[-1])), *settings.named_models()]
        return settings.named_models()

    def _drop_blocked_generator(
        self, deployment: Deployment, needs: list[Finding]
    ) -> tuple[Deployment | None, list[Finding]]:
        """Nobody asked for a default generator, so what stands only in its way does not stop the start."""
        if not blockers(needs):
            return deployment, needs
        smaller = self._plan(without_generator=deployment)
        remaining = self._check_resources(smaller)
        causes = [finding for finding in blockers(needs) if finding not in remaining]
        if not causes:
            return deployment, needs
        left_out = f"The default generator, {deployment.generators[0].name}, is left out until this is mended:"
        notice = warning("Generator", "\n- ".join([left_out, *(cause.text for cause in causes)]))
        # Where nothing can start yet, the whole plan says more.
        return deployment if blockers(remaining) else smaller, [*remaining, notice]


def diagnose(settings: Settings, installing: Build | None) -> tuple[list[str], bool]:
    """The lines that `doctor` prints, and whether a start is blocked."""
    hardware = Hardware.detect()
    installs_engines = installing not in (None, hardware.build)
    hardware = replace(hardware, build=installing or hardware.build)
    with tempfile.TemporaryDirectory() as scratch:
        prepare_environment(on_gpu=hardware.on_gpu, scratch=Path(scratch))
        preflight = Preflight(settings, hardware, installs_engines=installs_engines)
        findings, deployment = preflight.run(asks_engines=not installing)
    findings += checks.check_services(settings, listens=True)
    lines = []
    if deployment and deployment.gpus:
        lines += ["The memory plan, which is an estimate:", *describe(deployment), ""]
    for finding in findings:
        lines.append(f"{LABELS[finding.verdict]:8} {finding.topic:14} " + finding.text.replace("\n", "\n" + " " * 24))
    count = len(blockers(findings))
    verdict = {0: "Nothing blocks", 1: "1 thing blocks"}.get(count, f"{count} things block")
    return [*lines, "", f"{verdict} a start."], bool(count)

from engines.base.downloads import GUARDRAIL_FILES


def offline_with_guardrails(folder):
    """The environment in which a start finds the guardrails' files, which no double opens, and asks no hub."""
    cache, commit = folder / "guardrail-cache", "0" * 40
    for files in GUARDRAIL_FILES:
        repository = cache / f"models--{files.repository.replace('/', '--')}"
        names = [f"snapshots/{commit}/{pattern.replace('*', 'a')}" for pattern in files.essential]
        for name in ("refs/main", *names):
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            (repository / name).write_text(commit)
    return {"HF_HUB_CACHE": str(cache), "HF_HUB_OFFLINE": "1"}

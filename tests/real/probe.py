"""vLLM's CPU worker on a pretend small GPU. It notes what Qwen2.5-VL is told about each video."""

import json
from pathlib import Path

import torch
from vllm.v1.worker.cpu_worker import CPUWorker

MOST_SEQUENCES = 16


class SmallGpuWorker(CPUWorker):
    def determine_available_memory(self):
        if self.scheduler_config.max_num_seqs > MOST_SEQUENCES:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB.")
        model = self.model_runner.get_model()
        stock = model.get_mrope_input_positions

        def noting(tokens, features):
            videos = [feature.data for feature in features if feature.modality == "video"]
            Path("second_per_grid_ts.json").write_text(
                json.dumps([c["second_per_grid_ts"].data.item() for c in videos])
            )
            return stock(tokens, features)

        model.get_mrope_input_positions = noting
        return super().determine_available_memory()

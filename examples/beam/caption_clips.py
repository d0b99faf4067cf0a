"""Captions a folder of videos through the gateway with Apache Beam's RunInference. Other flags go to Beam."""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import PurePath

import apache_beam as beam
from apache_beam.io.fileio import EmptyMatchTreatment, MatchFiles
from apache_beam.io.filesystems import FileSystems
from apache_beam.ml.inference.base import ModelHandler, PredictionResult, RunInference
from apache_beam.options.pipeline_options import PipelineOptions
from openai import OpenAI

# The direct runner's in-process engine. The name "DirectRunner" may download Prism and run that instead.
DIRECT_RUNNER = "apache_beam.runners.portability.fn_api_runner.FnApiRunner"


# Not a RemoteModelHandler, which ignores Retry-After, would upload again for each retry,
# and takes a bad video for overload and throttles the good ones.
class Captioner(ModelHandler[str, PredictionResult, OpenAI]):
    """Turns a video's path into its caption."""

    def __init__(self, url: str, api_key: str, question: str, max_tokens: int):
        # A batch fails as a whole, so each video is its own.
        super().__init__(max_batch_size=1)
        self._url, self._api_key, self._question, self._max_tokens = url, api_key, question, max_tokens

    def load_model(self) -> OpenAI:
        client = OpenAI(base_url=f"{self._url}/v1", api_key=self._api_key)
        client.models.list()  # So that a wrong URL or key stops the pipeline, instead of failing every video.
        # The SDK retries 429 and 5xx after the gateway's Retry-After. A reasoner can take minutes to load.
        return client.with_options(max_retries=60)

    def run_inference(self, batch: Sequence[str], model: OpenAI, inference_args=None) -> list[PredictionResult]:
        return [self._caption(path, model) for path in batch]

    def _caption(self, path: str, client: OpenAI) -> PredictionResult:
        with FileSystems.open(path) as video:
            upload = client.files.create(file=(PurePath(path).name, video), purpose="vision")
        try:
            content = [{"type": "file", "file": {"file_id": upload.id}}, {"type": "text", "text": self._question}]
            reply = client.chat.completions.create(
                model=None,  # The gateway's first reasoner.
                messages=[{"role": "user", "content": content}],
                max_tokens=self._max_tokens,
            )
        finally:
            client.files.delete(upload.id)
        return PredictionResult(path, reply.choices[0].message.content.strip(), reply.model)


def caption_line(result: PredictionResult) -> str:
    return json.dumps({"clip": result.example, "caption": result.inference, "model": result.model_id})


def error_line(batch: Sequence[str], failure: tuple) -> str:
    _type, message, _traceback = failure
    return json.dumps({"clip": batch[0], "error": message})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--input", required=True, help="a pattern, such as 'videos/*.mp4'")
    parser.add_argument("--output", required=True, help="a folder for captions.jsonl and errors.jsonl")
    parser.add_argument("--question", default="Describe this video in one sentence.")
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--url", default=os.environ.get("COSMOS_URL", "http://127.0.0.1:8000"))
    parser.add_argument("--api-key", default=os.environ.get("COSMOS_GATEWAY_API_KEY") or "unused")
    parser.add_argument("--runner", default=DIRECT_RUNNER)
    args, beam_flags = parser.parse_known_args()

    def write(name: str) -> beam.PTransform:
        return beam.io.WriteToText(FileSystems.join(args.output, name), shard_name_template="")

    captioner = Captioner(args.url.rstrip("/"), args.api_key, args.question, args.max_tokens)
    with beam.Pipeline(args.runner, PipelineOptions(beam_flags)) as pipeline:
        captions, failures = (
            pipeline
            | MatchFiles(args.input, EmptyMatchTreatment.DISALLOW)
            | beam.Map(lambda match: match.path)
            | beam.Reshuffle()  # Else the worker that listed the videos would caption them all.
            | RunInference(captioner).with_exception_handling()
        )
        captions | beam.Map(caption_line) | "Captions" >> write("captions.jsonl")
        failures.failed_inferences | beam.MapTuple(error_line) | "Errors" >> write("errors.jsonl")


if __name__ == "__main__":
    main()

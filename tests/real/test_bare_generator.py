"""What only the engine's raw arrays can show."""

import numpy as np
import pytest

from tests.real import bare_generator, tiny_lora


@pytest.fixture(scope="module")
def trials(forked, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    tiny_lora.build(folder / "adapter")
    return forked.call(bare_generator.run_trials, folder / "checkpoint", folder / "adapter", folder)


def test_only_a_render_beyond_the_plan_s_budget_is_tiled(trials):
    longer, shorter = trials["under a budget"]
    assert longer > 0
    assert shorter == 0


@pytest.mark.parametrize("mode", bare_generator.RESUMED)
def test_a_resumed_render_takes_only_the_steps_that_were_left_and_gives_the_same_bits(trials, mode):
    whole, resumed = trials["resumed"][mode]
    assert list(whole.states) == whole.steps == list(range(1, 5 if mode in ("transfer", "rollout") else 4))
    assert {step: (rest.steps, rest.digest) for step, rest in resumed.items()} == {
        step: (whole.steps[step:], whole.digest) for step in resumed
    }


def test_every_mode_has_a_result_and_a_preview_of_its_own(trials):
    renders = [whole for whole, _ in trials["resumed"].values()]
    assert len({whole.digest for whole in renders}) == len(renders)
    for whole in renders:
        (preview,) = whole.previews
        assert (preview.shape, preview.std() > 1) == (whole.pixels.shape[-3:], True)


def test_saving_and_previews_change_no_bit_and_do_not_happen_unasked(trials):
    undisturbed = trials["undisturbed"]
    assert (undisturbed.states, undisturbed.previews) == ({}, [])
    assert undisturbed.digest == trials["resumed"]["video_with_sound"][0].digest


def test_a_render_yields_in_its_encoder_its_steps_and_its_decoder(trials):
    _, yielded_in, *_ = trials["between calls"]["video_to_video"]
    assert (yielded_in.keys(), yielded_in["denoising"]) == ({"preparing", "denoising", "decoding"}, 3)


@pytest.mark.parametrize("mode", bare_generator.YIELDING)
def test_yielding_changes_no_bit_and_never_sets_the_stage_back(trials, mode):
    stages, _, different_actions, pixels = trials["between calls"][mode]
    assert stages == ["preparing", *["denoising", "decoding"] * (1 if mode == "video_to_video" else 2)]
    assert different_actions == 1
    assert np.array_equal(pixels, trials["resumed"][mode][0].pixels)


def test_a_prompt_is_read_once_for_each_key_and_adapter(trials):
    counts = {name: count for name, (count, _) in trials["prompts read"].items()}
    assert counts == dict.fromkeys(counts, 2) | {"again": 0, "another seed": 0, "another size": 0, "another prompt": 1}
    results = {name: digest for name, (_, digest) in trials["prompts read"].items()}
    assert results["first"] == results["again"] == results["another key"] != results["another prompt"]
    assert results["another size"] == results["another size, uncached"]


def test_a_reference_is_encoded_once_for_each_key(trials):
    counts, results = zip(*trials["references encoded"].values(), strict=True)
    assert [bool(count) for count in counts] == [True, False, True, True]
    assert [result == results[0] for result in results] == [True, True, True, False]


def test_each_chunk_of_a_rollout_is_a_render_from_the_last_frame_before_it(trials):
    whole = trials["resumed"]["rollout"][0].pixels
    assert (len(whole), np.array_equal(whole[5:], trials["second chunk"].pixels[1:])) == (9, True)


def test_calls_decode_nothing_and_read_their_prompts_once(trials):
    parts = trials["parts in two calls"]
    assert (parts["WanEncoder3d"], parts["WanDecoder3d"], parts["Cosmos3LanguageModel"]) == (2, 0, 2)


def test_a_control_token_in_a_prompt_is_read_as_its_characters(trials):
    typed, as_many_bytes = trials["tokens read"]
    assert (len(typed), typed) == (2, as_many_bytes)

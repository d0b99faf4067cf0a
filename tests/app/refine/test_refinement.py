import asyncio
import json
import math

import pytest
from PIL import Image

from app.refine.judge import gist, probability_of_yes
from app.refine.workflow import Turns
from tests.doubles.launch import json_lines, renders
from tests.support.gateway import error_of, eventually
from tests.support.media import data_url, disc, saved, text

SCENE = """subjects background_setting lighting aesthetics cinematography style_medium artistic_style context actions
text_and_signage_elements segments transitions temporal_caption resolution aspect_ratio duration fps"""
SUBJECT = """description appearance_details relationship location relative_size orientation pose action state_changes
clothing expression gender age skin_tone_and_texture facial_features number_of_subjects number_of_arms number_of_legs"""


def questions(gateway, about):
    return [line for line in json_lines(gateway.data_dir.parent / "questions.jsonl") if about in line["question"]]


def seeds_rendered(gateway, prompt):
    return [render["seed"] for render in renders(gateway) if render["prompt"] == prompt]


def test_the_revised_prompt_is_what_was_rendered_and_has_the_true_size_and_length(gateway):
    asked = {"size": "70x40", "seconds": 5, "fps": 10, "generate_sound": True}
    reference = data_url(saved(Image.new("RGB", (64, 32), (90, 90, 90))))
    job = gateway.finished(gateway.submit("a café", enhance_prompt=True, image_reference=reference, **asked))
    assert (job["prompt"], job["candidates"], job["score"]) == ("a café", [], None)
    assert seeds_rendered(gateway, job["revised_prompt"]) == [job["seed"]]
    assert [line["grey"] for line in questions(gateway, "Request: a café")] == [90]
    scene = json.loads(job["revised_prompt"])
    assert scene.pop("audio_description")
    assert (list(scene), list(scene["subjects"][0])) == (SCENE.split(), SUBJECT.split())
    facts = [scene[name] for name in ("context", "resolution", "aspect_ratio", "duration", "fps")]
    assert facts == ["a café", {"H": 32, "W": 64}, "16,9", "5s", 10]
    assert [action["time"] for action in scene["actions"]] == ["0:00-0:01", "0:01-0:02", "0:02-0:03", "0:03-0:05"]
    assert job["stage_durations"].keys() >= {"enhancing", "queued", "denoising"}


def test_the_best_take_is_the_content_and_every_take_is_listed(gateway):
    job = gateway.finished(gateway.submit("three takes", best_of=3, seed=254, metadata={"run": "takes"}))
    first, best, last = job["candidates"]
    assert [(take["seed"], take["winner"]) for take in job["candidates"]] == [(254, False), (255, True), (256, False)]
    assert (job["seed"], job["score"], job["best_of"], job["progress"]) == (255, best["score"], 3, 100)
    assert best["scores"] == {"physics": pytest.approx(255.5 / 256), "prompt": pytest.approx(255.5 / 256)}
    assert last["score"] == pytest.approx(0.5 / 256)
    assert (last["reason"], job["warnings"]) == ("Its grey is 0.", [])
    assert gateway.content(job) == gateway.http.get(best["url"]).content != gateway.http.get(last["url"]).content
    assert gateway.http.get(first["thumbnail_url"]).headers["content-type"] == "image/webp"
    listed = [video["id"] for video in gateway.http.get("/v1/videos").json()["data"]]
    assert job["id"] in listed
    assert first["id"] not in listed

    error_of(gateway.http.delete(f"/v1/videos/{best['id']}"), 409)
    gateway.sdk.videos.delete(last["id"])
    assert len(gateway.job(job)["candidates"]) == 2
    gateway.sdk.videos.delete(job["id"])
    for gone in (job, first, best):
        error_of(gateway.http.get(f"/v1/videos/{gone['id']}"), 404)
        assert not (gateway.data_dir / "blobs" / gone["id"]).exists()


def test_criteria_can_change_the_winner(gateway):
    job = gateway.finished(gateway.submit("criteria", best_of=2, seed=250, criteria="Is it dark?"))
    first = job["candidates"][0]
    assert first["winner"]
    assert first["score"] == pytest.approx(math.prod(first["scores"].values()) ** (1 / 3))


def test_min_score_stops_at_the_first_take_that_is_good_enough(gateway):
    job = gateway.finished(gateway.submit("enough", best_of=9, seed=255, min_score=0.9))
    assert (seeds_rendered(gateway, "enough"), len(job["candidates"]), job["warnings"]) == ([255], 1, [])
    job = gateway.finished(gateway.submit("never enough", best_of=2, seed=20, min_score=0.9))
    assert (job["status"], seeds_rendered(gateway, "never enough")) == ("completed", [20, 21])
    assert "below min_score" in job["warnings"][0]


@pytest.mark.parametrize("criteria", ["fail judging", "fail judging if dark"])
def test_the_takes_are_kept_if_judging_fails(gateway, criteria):
    job = gateway.finished(gateway.submit(best_of=2, seed=255, criteria=criteria))
    assert (job["status"], job["seed"], job["score"] is None) == ("completed", 255, "dark" not in criteria)
    assert job["warnings"][0].startswith(f"Judging failed for {1 if 'dark' in criteria else 2} of the takes")
    assert "private detail" not in json.dumps(job)
    assert job["candidates"][1]["error"]["code"] == "judging_failed"
    assert all(gateway.http.get(take["url"]).status_code == 200 for take in job["candidates"])


def test_a_refinement_fails_with_its_cause(gateway):
    for prompt, fields, code in (
        ("too big", {"best_of": 2}, "out_of_memory"),
        ("forbidden", {"best_of": 5, "min_score": 1}, "content_policy_violation"),
        ("fail enhancing", {"enhance_prompt": True}, "enhancement_failed"),
        ("ramble for ever", {"enhance_prompt": True}, "enhancement_failed"),
    ):
        job = gateway.finished(gateway.submit(prompt, **fields))
        assert job["error"]["code"] == code
        assert len(job["candidates"]) <= 2


def test_an_answer_that_outgrows_the_context_is_asked_for_again_with_shorter_fields(gateway):
    job = gateway.finished(gateway.submit("ramble once", enhance_prompt=True))
    assert (job["status"], len(questions(gateway, "ramble once"))) == ("completed", 2)


@pytest.mark.parametrize(
    ("stage", "fields"),
    [
        ("enhancing", {"prompt": "hold enhancing for nothing", "enhance_prompt": True}),
        ("judging", {"criteria": "hold judging for nothing", "best_of": 1}),
    ],
)
def test_delete_stops_the_reasoner(gateway, stage, fields):
    job = gateway.submit(**fields)
    eventually(gateway.running_chats)
    assert [gateway.job(job)[name] for name in ("status", "stage")] == ["in_progress", stage]
    gateway.sdk.videos.delete(job["id"])
    eventually(lambda: not gateway.running_chats())


def test_delete_stops_the_running_take_and_drops_the_queued_ones(gateway):
    job = gateway.submit("wait for no-take", best_of=3, seed=1, num_inference_steps=10)
    behind = gateway.submit(best_of=1)
    plain = gateway.submit()
    now = gateway.past_step(job, 5)
    assert (now["stage"], now["steps_done"], now["queue_position"]) == ("denoising", 5, None)
    assert now["progress"] == now["candidates"][0]["progress"] // 3
    assert [gateway.job(later)["queue_position"] for later in (behind, plain)] == [3, 4]
    error_of(gateway.http.delete(f"/v1/videos/{now['candidates'][2]['id']}"), 409)
    gateway.sdk.videos.delete(job["id"])
    assert gateway.finished(behind)["status"] == "completed"
    assert seeds_rendered(gateway, "wait for no-take") == [1]


def test_images_are_enhanced_and_judged_too(gateway):
    reply = gateway.sdk.images.generate(
        prompt="a cup", n=2, response_format="url", extra_body={"enhance_prompt": True, "best_of": 3, "seed": 254}
    )
    assert [image.seed for image in reply.data] == [255, 254]
    scene = json.loads(reply.data[0].revised_prompt)
    assert scene.keys() & {"comprehensive_t2i_caption", "duration", "fps", "actions"} == {"comprehensive_t2i_caption"}
    assert gateway.http.get(reply.data[0].url).content == gateway.http.get(reply.candidates[1]["url"]).content
    inline = gateway.sdk.images.generate(prompt="a cup", extra_body={"best_of": 2, "seed": 7})
    assert (inline.data[0].seed, inline.data[0].score) == (8, inline.candidates[1]["score"])
    assert not (gateway.data_dir / "blobs" / inline.candidates[0]["id"]).exists()


def test_a_remix_repeats_the_refinement_and_an_extension_goes_on_from_the_winner(gateway):
    reference = data_url(saved(disc("red")))
    job = gateway.finished(gateway.submit(best_of=2, seed=3, image_reference=reference))
    again = gateway.finished(gateway.http.post(f"/v1/videos/{job['id']}/remix", json={"prompt": "b"}).json())
    assert [(take["seed"], take["status"]) for take in again["candidates"]] == [(3, "completed"), (4, "completed")]
    plain = gateway.http.post(f"/v1/videos/{job['id']}/remix", json={"prompt": "b", "best_of": 0, "enhance_prompt": 1})
    assert (plain.json()["best_of"], plain.json()["enhance_prompt"]) == (None, True)
    error_of(gateway.http.post(f"/v1/videos/{plain.json()['id']}/remix", json={"prompt": "b", "min_score": 1}), 400)
    take = job["candidates"][1]["id"]
    alone = gateway.finished(gateway.http.post(f"/v1/videos/{take}/remix", json={"prompt": "b"}).json())
    assert (alone["status"], alone["mode"], alone["seed"], alone["candidates"]) == (
        "completed",
        "image_to_video",
        4,
        [],
    )
    fields = {"prompt": "on", "video": job["id"], "num_frames": 4, "best_of": 2, "enhance_prompt": True}
    longer = gateway.finished(gateway.http.post("/v1/videos/extensions", json=fields).json())
    assert (longer["num_frames"], longer["warnings"], longer["candidates"][0]["seed"]) == (13, [], job["seed"])


@pytest.mark.parametrize(
    ("fields", "seeds"),
    [
        ({"best_of": 0}, [255]),
        ({"best_of": 1}, [255]),
        ({"best_of": 2}, [255, 256]),
        ({}, [253, 254, 255, 256]),
        ({"best_of": 0, "seed": 253}, [253]),
    ],
)
def test_a_remix_renders_the_winner_s_seed_unless_it_names_another(gateway, fields, seeds):
    source, prompt = gateway.finished(gateway.submit(best_of=4, seed=253)), f"remix with {fields}"
    remix = gateway.http.post(f"/v1/videos/{source['id']}/remix", json={"prompt": prompt} | fields).json()
    assert (source["seed"], gateway.finished(remix)["warnings"], seeds_rendered(gateway, prompt)) == (255, [], seeds)


def test_a_remix_of_a_refinement_with_no_winner_says_whose_seed_it_takes(gateway):
    source = gateway.finished(gateway.submit("too big", best_of=2, seed=7))
    remix = gateway.http.post(f"/v1/videos/{source['id']}/remix", json={"prompt": "b", "best_of": 0}).json()
    assert (gateway.finished(remix)["seed"], "no winner" in remix["warnings"][0]) == (7, True)


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"min_score": 0.5}, "min_score"),
        ({"criteria": "Is it red?", "enhance_prompt": True}, "criteria"),
        ({"best_of": 2, "criteria": " "}, "criteria"),
        ({"best_of": 17}, "best_of"),
        ({"best_of": 2, "min_score": 70}, "min_score"),
        ({"best_of": 2, "seed": 2**63 - 1}, "seed"),
        ({"best_of": 2, "reasoner": "acme/generator"}, "reasoner"),
        ({"reasoner": "acme/reasoner"}, "reasoner"),
        ({"enhance_prompt": True, "prompt": " "}, "prompt"),
    ],
)
def test_a_mistake_names_the_field(gateway, fields, param):
    error_of(gateway.http.post("/v1/videos", json={"prompt": "a"} | fields), 400, param)


def test_a_structured_prompt_is_left_as_it_is(gateway):
    job = gateway.submit({"temporal_caption": "A cup falls."}, enhance_prompt=True)
    assert (job["revised_prompt"], "JSON object already" in job["warnings"][0]) == (None, True)
    assert gist(job["prompt"]) == "A cup falls."
    assert gist('{"subjects": [{"description": "A cup."}], "context": "It falls."}') == "A cup. It falls."
    assert len(gist("x" * 9000)) == 1200


def test_the_answer_is_found_behind_a_thought():
    def token(text, **shares):
        return {"token": text, "top_logprobs": [{"token": t, "logprob": math.log(p)} for t, p in shares.items()]}

    tokens = [token("Now", Yes=0.9, No=0.1), token("Y", Y=0.1, Ye=0.1, No=0.6, Not=0.2), token("es", es=1)]
    assert probability_of_yes(tokens) == pytest.approx(0.25)


def test_chat_reads_a_content_url_from_the_store(gateway):
    job = gateway.finished(gateway.submit())
    path = f"/v1/videos/{job['id']}/content"

    def ask(url, kind="video_url"):
        return gateway.chat([{"type": kind, kind: {"url": url}}, text("What?")])

    for url in (job["url"], path, path[1:], f"/proxied{path}", f"http://localhost:1{path}?variant=video"):
        assert ask(url).json()["media"][0]["type"] == "video"
    assert ask(job["thumbnail_url"], "image_url").json()["media"][0]["type"] == "image"
    assert f"GET {path}" not in gateway.log
    assert "variant" in error_of(ask(f"{path}?variant=audio"), 400)["message"]
    gateway.sdk.videos.delete(job["id"])
    for url in (job["url"], path):
        assert "There is no video" in error_of(ask(url), 400)["message"]


def test_a_reasoner_that_is_up_and_declines_is_asked_until_it_answers(gateway):
    job = gateway.finished(gateway.submit("decline enhancing", enhance_prompt=True))
    assert (job["status"], len(questions(gateway, "decline enhancing"))) == ("completed", 4)


def test_owners_alternate_at_the_reasoner_whatever_their_backlog():
    turns, order = Turns(1), []

    async def take(owner):
        async with turns.of(owner):
            await asyncio.sleep(0)
            order.append(owner)

    async def take_all():
        await asyncio.gather(*map(take, "aaaaabb"))

    asyncio.run(take_all())
    assert "".join(order) == "aababaa"

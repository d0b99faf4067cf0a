"""The mode that renders a video to follow edges, blur, depth, segments or a world-state map."""

from dataclasses import replace

from app.generation.modes.base import VideoMode, given_or, same_shape, spelt
from app.generation.references import Reference
from app.schemas.options import ConditionOptions
from engines.base.errors import InvalidInput
from engines.generator.grid import FRAME_STEP, Size, frames_rounded_up
from engines.generator.request import REFERENCE, ControlParams, GenerationRequest, TransferParams

# guidance_scale and control_guidance for a control that stands alone.
GUIDANCES = {"edge": (3.0, 1.5), "blur": (3.0, 1.5), "depth": (3.0, 1.5), "seg": (3.0, 2.0), "wsm": (1.0, 3.0)}
CHUNK_FRAMES, WSM_CHUNK_FRAMES, WSM_FPS = 93, 101, 10.0
# The controls that the engine can work out from the reference, with the option that says how.
PRESETS = {"edge": "preset_edge_threshold", "blur": "preset_blur_strength"}
UNUSED = ("system_prompt", "use_system_prompt", "guidance_interval", *ConditionOptions.model_fields)


class Transfer(VideoMode):
    def resolve(self) -> GenerationRequest:
        body, reference, names = self.body, self.reference, list(self.body.controls)
        if not self.profile.takes_videos:
            self.body.refuse(names[0], "this checkpoint cannot do transfer. Remove the control.")
        if reference and not reference.is_video:
            raise InvalidInput(reference.param, "transfer takes a video here, and no image. Send a video, or none.")
        controls = self._controls()
        needs_reference = [name for name in ("show_input", "num_first_chunk_conditional_frames") if getattr(body, name)]
        if needs_reference and reference is None:
            self.body.refuse(needs_reference[0], "it needs a video as input_reference. Add one.")
        self.ignore(UNUSED, "in transfer")
        videos = dict(self.references)
        if reference and not needs_reference and all(name in videos for name in names):
            self.warnings.append(f"{reference.param} sets only the shape and rate, since every control is given.")
            del videos[REFERENCE]

        lead, is_wsm = reference or videos[names[0]], names == ["wsm"]
        size, fps = self._size(lead), self.fps(lead, WSM_FPS if is_wsm else None)
        for video in videos.values():
            if video is not lead:
                self.fps(video, fps)  # For its warning, if the rates differ.
        frames = self._length(fps, list(videos.values()))
        chunk, overlap = self._chunk_and_overlap(frames, WSM_CHUNK_FRAMES if is_wsm else CHUNK_FRAMES)
        guidance, control_guidance = GUIDANCES[names[0]] if len(names) == 1 else (self.profile.video.guidance_scale, 1)
        for name in videos:
            self.crop(name, range(frames), size)
        params = TransferParams(
            control_guidance=given_or(body.control_guidance, control_guidance),
            num_video_frames_per_chunk=chunk,
            num_conditional_frames=overlap,
            **controls,
        )
        return self.video(size, frames, fps, replace(self.profile.video, guidance_scale=guidance), params)

    def _controls(self) -> dict[str, ControlParams]:
        controls = {}
        for name, control in self.body.controls.items():
            fields = control.model_dump(exclude={"control_path"})
            if name not in self.references and not (name in PRESETS and self.reference):
                derived = ", or a video as input_reference to work it out from" if name in PRESETS else ""
                self.body.refuse(name, f"send the control as control_reference with control_type {name}{derived}.")
            if name in self.references and name in PRESETS and fields.pop(PRESETS[name], None):
                self.warnings.append(f"{PRESETS[name]} has no effect on a control that is given.")
            controls[name] = ControlParams(**fields)
        weights = [given_or(control.control_weight, 1) for control in controls.values()]
        if not any(weights):
            self.body.refuse(next(iter(controls)), "at least one control_weight should be above 0.")
        if len(weights) == 1 and weights != [1]:
            self.warnings.append("control_weight has no effect on a single control. Use control_guidance.")
        return controls

    def _size(self, lead: Reference) -> Size:
        if given := self.given_size():
            self.ignore(["aspect_ratio"], "beside a size")
        size = self.bucket(given or same_shape(lead.media.size, self.profile.video.size))
        if given and given != size:
            self.warnings.append(f"size {spelt(given)} became {spelt(size)}: transfer renders only the model's own.")
        return size

    def _length(self, fps: float, videos: list[Reference]) -> int:
        shortest, most = min(videos, key=lambda video: video.frame_count), self.body.max_frames or 2**31
        asked = self.asked_frames(fps) or min(most, max(video.frame_count for video in videos))
        if (frames := min(asked, most, shortest.frame_count)) < asked:
            cause = f"{shortest.param} has no more" if frames == shortest.frame_count else "that is max_frames"
            self.warnings.append(f"{asked} frames became {frames}: {cause}.")
        return self.within_limit(frames)

    def _chunk_and_overlap(self, frames: int, usual: int) -> tuple[int, int]:
        asked, overlap = self.body.num_video_frames_per_chunk or usual, given_or(self.body.num_conditional_frames, 1)
        if (chunk := frames_rounded_up(asked)) != asked:
            self.warnings.append(f"num_video_frames_per_chunk became {chunk}: a video has {FRAME_STEP}k+1 frames.")
        if overlap >= chunk and frames > chunk:
            self.body.refuse("num_conditional_frames", f"it should be below num_video_frames_per_chunk ({chunk}).")
        return chunk, overlap

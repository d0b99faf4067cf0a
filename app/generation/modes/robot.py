"""A policy that is given the robot's state, as NVIDIA's Policy-DROID checkpoints are. A wrong action moves a real arm,
so what it cannot honour is an error, and never a warning.
"""

from app.generation.modes.actions import Actions
from app.generation.references import Reference
from app.schemas.options import RobotOptions
from engines.base.errors import InvalidInput
from engines.base.validation import validate
from engines.generator import droid
from engines.generator.grid import FRAME_STEP, SIDE_STEP, bucket_for
from engines.generator.profile import Defaults
from engines.generator.request import ActionParams, GenerationRequest


class RobotPolicy(Actions):
    def resolve(self) -> GenerationRequest:
        body = self.body
        for name in ("joint_position", "gripper_position"):
            if getattr(body, name) is None:
                raise InvalidInput(name, "the robot's state needs it. Add it.", "missing_required_parameter")
        if body.action_mode != "policy":
            body.refuse("joint_position", "only action_mode policy takes the robot's state. Remove it.")
        if not self.profile.takes_state:
            remedy = "Serve nvidia/Cosmos3-Edge-Policy-DROID, nvidia/Cosmos3-Nano-Policy-DROID or a fine-tune."
            raise InvalidInput("model", f"this checkpoint was not trained on a robot's state. {remedy}")
        if body.raw_action_dim not in (None, droid.ACTION_WIDTH):
            body.refuse("raw_action_dim", f"with a state, an action is {droid.JOINTS} joints and the gripper.")
        self._options = validate(RobotOptions, body.model_dump(include=set(RobotOptions.model_fields)))
        self.body = body.model_copy(update=dict.fromkeys(RobotOptions.model_fields))
        self.default(fps=self._options.conditioning_fps)
        self._default_to_droid()
        if self.profile.is_edge:
            self.default(guidance_interval=droid.EDGE_GUIDANCE_INTERVAL)
        return super().resolve()

    def _render(self, reference: Reference, params: ActionParams) -> GenerationRequest:
        options, fps = self._options, self.fps()
        view = options.image_width or droid.VIEW[0], options.image_height or droid.VIEW[1]
        canvas = self.size(bucket_for(view, "480"))
        scale = min(1, canvas[0] / view[0], canvas[1] / view[1])
        width, height = (max(1, int(scale * side + 0.5) // SIDE_STEP) * SIDE_STEP for side in view)
        chunk, frames = self._chunk_and_frames(fps, None)
        if frames != chunk + 1 or chunk % FRAME_STEP:
            reason = f"with a state, it is a multiple of {FRAME_STEP}, and num_frames is one more."
            self.body.refuse("action_chunk_size", reason)
        self._take(reference, 1, reference.media.size)
        is_json = self.profile.is_edge if options.format_prompt_as_json is None else options.format_prompt_as_json
        own = {"image_width": view[0], "image_height": view[1], "canvas": canvas, "format_prompt_as_json": is_json}
        params = params.model_copy(update=own | {"action_chunk_size": chunk})
        defaults = Defaults(canvas, droid.STEPS, droid.GUIDANCE, droid.FLOW_SHIFT)
        return self.video((width, height), frames, fps, defaults, params, from_image=not reference.is_video)

// What each mode needs and which fields it takes.

const LOOK = [
  "model",
  "prompt",
  "negative_prompt",
  "size",
  "resolution",
  "num_inference_steps",
  "guidance_scale",
  "seed",
  "lora",
  "quality",
];
const TAKES = ["best_of", "min_score", "criteria"];
const VIDEO = [...LOOK, ...TAKES, "num_frames", "fps"];
const PLAIN = [...VIDEO, "enhance_prompt", "generate_sound"];
const ACTIONS = [...VIDEO, "domain_name", "raw_action_dim"];

/** `needs` is the reference: an image, a video, either, or a stored render. */
export const MODES = {
  text_to_video: {
    label: "Text to video",
    example: "A robot arm lifts a cup from a kitchen table",
    fields: PLAIN,
  },
  image_to_video: {
    label: "Image to video",
    hint: "The image becomes the first frame.",
    example: "The car pulls away and turns left",
    needs: "image",
    fields: PLAIN,
  },
  video_to_video: {
    label: "Video to video",
    hint: "The new video goes on from your video's first five frames.",
    example: "The forklift stops before the pallet",
    needs: "video",
    fields: PLAIN,
  },
  text_to_image: {
    label: "Text to image",
    example: "A warehouse aisle, seen from a forklift",
    fields: [...LOOK, ...TAKES, "enhance_prompt", "n"],
  },
  policy: {
    label: "Actions: policy",
    hint: "Predicts the actions for a task, and the video that they lead to.",
    example: "Put the cup in the sink",
    needs: "image or video",
    isAction: true,
    fields: ACTIONS,
  },
  forward_dynamics: {
    label: "Actions: forward dynamics",
    hint: "Renders what your actions lead to.",
    example: "The arm moves over the table",
    needs: "image or video",
    isAction: true,
    fields: [...ACTIONS, "action"],
  },
  inverse_dynamics: {
    label: "Actions: inverse dynamics",
    hint: "Reads the actions out of a video.",
    example: "The arm picks up a sponge",
    needs: "video",
    isAction: true,
    fields: ACTIONS,
  },
  transfer: {
    label: "Transfer",
    hint: "Keeps a video's structure, and gives it the look in your prompt.",
    example: "The same street on a rainy night",
    needs: "video",
    fields: [...VIDEO, "enhance_prompt", "control"],
  },
  remix: {
    label: "Remix",
    hint: "The same settings and inputs, with a new prompt. If the prompt stays, it gets a new seed.",
    example: "The same scene at dusk",
    needs: "render",
    isDerived: true,
    fields: ["prompt", "seed"],
  },
  extend: {
    label: "Extension",
    hint: "Joins new frames to its end. The prompt says what happens next.",
    example: "The arm sets the cup down",
    needs: "video",
    isDerived: true,
    fields: ["prompt", "seconds", "seed", "num_inference_steps", "enhance_prompt", ...TAKES],
  },
};

/** What a job is called everywhere, which is its label in the Mode list. */
export function kindOf({ mode = "text_to_image", source_frames }) {
  return MODES[source_frames ? "extend" : mode].label;
}

export function fits(mode, reference) {
  const { needs } = MODES[mode];
  if (!needs || !reference) return !needs && !reference;
  if (needs === "render") return Boolean(reference.job);
  return needs.includes(reference.isImage ? "image" : "video");
}

/** The route and fields for a mode, given the form's values and what stands for the reference. */
export function requestFor({ mode, control, ...fields }, source) {
  const videos = (more) => ({ path: "v1/videos", fields: { ...fields, ...more } });
  switch (mode) {
    case "text_to_image":
      return { path: "v1/images/generations", fields: { ...fields, response_format: "url" } };
    case "text_to_video":
      return videos({});
    case "image_to_video":
      return videos({ input_reference: source });
    case "video_to_video":
      return videos({ video_reference: source });
    case "inverse_dynamics":
      return videos({ action_mode: mode, video_reference: source });
    case "transfer": {
      const [field, control_type] = control.split(" ");
      return videos({ control_type, [field]: source });
    }
    case "remix":
      return { path: `v1/videos/${source}/remix`, fields };
    case "extend":
      return { path: "v1/videos/extensions", fields: { ...fields, video: source } };
    default:
      return videos({ action_mode: mode, input_reference: source });
  }
}

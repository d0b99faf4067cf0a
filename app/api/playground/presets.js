// Presets are worked out from the generator's own defaults, so they suit the demo and a large model alike.

import { MODES } from "./modes.js";

export const PRESET_FIELDS = ["size", "num_frames", "quality"];

const onGrid = (side) => Math.max(16, Math.round(side / 16) * 16);

const asLength = (frames) => Math.max(2, Math.round((frames - 1) / 4)) * 4 + 1;

export const defaultsFor = (mode, generation) => (mode === "text_to_image" ? generation.image : generation.video);

/** Each preset's name, and the fields that it sets. */
export function presetsFor(mode, generation) {
  const { needs, isAction, isDerived } = MODES[mode];
  if (isDerived) return {};
  const { size, num_frames: frames } = defaultsFor(mode, generation);
  const [width, height] = size.split("x").map(Number);
  // Actions and controls set their own length.
  const hasLength = frames && !isAction && mode !== "transfer";
  const square = onGrid(Math.sqrt(width * height));
  const [long, short] =
    width === height ? [onGrid((square * 4) / 3), onGrid((square * 3) / 4)] : [width, height].sort((a, b) => b - a);
  return {
    Standard: {},
    Draft: { quality: "draft" },
    ...(hasLength && { Long: { num_frames: asLength(frames * 1.5) } }),
    // A reference brings its own shape.
    ...(!needs && width <= height && { Wide: { size: `${long}x${short}` } }),
    ...(!needs && width >= height && { Tall: { size: `${short}x${long}` } }),
    ...(!needs && width !== height && { Square: { size: `${square}x${square}` } }),
  };
}

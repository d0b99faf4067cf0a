// Words for numbers and for a job's state.

const STAGES = {
  enhancing: "Enhancing the prompt",
  waiting: "Waiting",
  paused: "Paused. It goes on where it stopped",
  preparing: "Preparing",
  denoising: "Denoising",
  decoding: "Decoding",
  encoding: "Encoding",
  judging: "Judging",
  in_progress: "Rendering",
};

export const sentence = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

export const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

export const withArticle = (noun) => `${/^[aeiou]/.test(noun) ? "an" : "a"} ${noun}`;

export const rounded = (number) => String(Number(number.toPrecision(3)));

export const isUnfinished = (job) => job.status === "queued" || job.status === "in_progress";

export const isCancelled = (job) => job.error?.code === "cancelled";

export const finishedTakes = (job) => job.candidates.filter((take) => take.status === "completed").length;

export function duration(seconds) {
  if (seconds < 60) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  const whole = Math.round(seconds);
  return `${Math.floor(whole / 60)} min ${whole % 60} s`;
}

export function clock(seconds) {
  const hundredths = Math.round(seconds * 100);
  const [hours, minutes] = [Math.floor(hundredths / 360000), Math.floor(hundredths / 6000) % 60];
  const head = hours ? `${hours}:${String(minutes).padStart(2, "0")}` : minutes;
  return `${head}:${((hundredths % 6000) / 100).toFixed(2).padStart(5, "0")}`;
}

export function stageOf(job) {
  if (isCancelled(job)) return "Cancelled";
  if (job.stage === "queued" && job.queue_position) return `Queued, number ${job.queue_position}`;
  const stage = job.stage ?? job.status;
  return STAGES[stage] ?? sentence(stage);
}

export const when = (unixSeconds) =>
  new Date(unixSeconds * 1000).toLocaleString([], {
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "2-digit",
  });

export function prettyJson(text) {
  try {
    return JSON.stringify(JSON.parse(text), null, 2);
  } catch {
    return text;
  }
}

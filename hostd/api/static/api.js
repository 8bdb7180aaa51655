// Talking to the daemon. The token goes in a header, since a cookie would reach every other port on the box.

const TOKEN_KEY = "hostd token";
const KEEP_ALIVE_S = 2;
const LONGEST_SILENCE_S = 3 * KEEP_ALIVE_S;

const callsUnderWay = new Set();
let clockLead_s = 0;

export class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => localStorage.getItem(TOKEN_KEY),
  set: (secret) => localStorage.setItem(TOKEN_KEY, secret),
  forget: () => localStorage.removeItem(TOKEN_KEY),
};

/** The box's time in seconds, which the browser's clock may be far from. */
export const now = () => Date.now() / 1000 + clockLead_s;

export const path = (...parts) => `v1/${parts.map(encodeURIComponent).join("/")}`;

function unanswered() {
  throw new ApiError("The box is not answering.");
}

async function open(method, target, { body, signal, secret = token.get() } = {}) {
  const headers = { "Content-Type": "application/json", ...(secret && { Authorization: `Bearer ${secret}` }) };
  const response = await fetch(target, { method, headers, signal, body: JSON.stringify(body) }).catch(unanswered);
  const lead_s = (Date.parse(response.headers.get("Date")) - Date.now()) / 1000;
  clockLead_s = Math.abs(lead_s) > 5 ? lead_s : 0;
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The box answered with HTTP ${response.status}.` }));
  throw new ApiError(problem.detail, response.status);
}

export async function call(method, target, options) {
  const request = new AbortController();
  callsUnderWay.add(request);
  try {
    const response = await open(method, target, { ...options, signal: request.signal });
    if (response.status === 204) return null;
    const isJson = response.headers.get("Content-Type")?.includes("json");
    return await (isJson ? response.json() : response.text()).catch(unanswered);
  } finally {
    callsUnderWay.delete(request);
  }
}

async function* itemsOf(readable) {
  const reader = readable.getReader();
  for (let item; !(item = await reader.read()).done;) yield item.value;
}

/** Open a stream, and return its headers and its bytes in pieces. */
export async function stream(target, signal) {
  const { headers, body } = await open("GET", target, { signal });
  return { headers, pieces: itemsOf(body) };
}

/** Open the event stream, and return its events. EventSource cannot send a header. */
export async function events(connection) {
  const heard = abortOnSilence(connection);
  const { body } = await open("GET", `v1/events?status=true&keep_alive=${KEEP_ALIVE_S}`, connection);
  let unfinished = "";
  function transform(piece, output) {
    heard();
    const messages = (unfinished + piece).split("\n\n");
    unfinished = messages.pop();
    for (const message of messages) {
      const [, type, data] = message.match(/^event: (.*)\ndata: (.*)$/) ?? [];
      if (type) output.enqueue({ type, data: JSON.parse(data) });
    }
  }
  // It reads ahead without limit, so that the daemon is heard while the caller is busy.
  const parser = new TransformStream({ transform }, {}, { highWaterMark: Infinity });
  return itemsOf(body.pipeThrough(new TextDecoderStream()).pipeThrough(parser));
}

/**
 * A frozen daemon closes nothing, so silence ends the connection and every call that waits. Return what to call on
 * hearing from it. This counts ticks and not time, since the page hears nothing while it asks a question.
 */
function abortOnSilence(connection) {
  let silence_s = 0;
  const timer = setInterval(() => {
    if (++silence_s >= LONGEST_SILENCE_S) [connection, ...callsUnderWay].forEach((each) => each.abort());
  }, 1000);
  connection.signal.addEventListener("abort", () => clearInterval(timer));
  return () => (silence_s = 0);
}

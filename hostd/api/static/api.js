// Talking to the daemon. The token goes in a header, since a cookie would reach every other port on the box.

const TOKEN_KEY = "hostd token";
const LONGEST_SILENCE_MS = 40_000; // the daemon says something at least every 15 s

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

async function open(method, target, { body, signal, secret = token.get() } = {}) {
  const headers = { "Content-Type": "application/json", ...(secret && { Authorization: `Bearer ${secret}` }) };
  const response = await fetch(target, { method, headers, signal, body: JSON.stringify(body) }).catch(() => {
    throw new ApiError("The box is not answering.");
  });
  const lead_s = (Date.parse(response.headers.get("Date")) - Date.now()) / 1000;
  clockLead_s = Math.abs(lead_s) > 5 ? lead_s : 0;
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({ detail: `The box answered with HTTP ${response.status}.` }));
  throw new ApiError(problem.detail, response.status);
}

export async function call(method, target, options) {
  const response = await open(method, target, options);
  return response.status === 204 ? null : response.json();
}

/** Open a stream, and return its text in pieces. */
export async function stream(target, signal) {
  const reader = (await open("GET", target, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  return (async function* () {
    for (let piece; !(piece = await reader.read()).done;) yield piece.value;
  })();
}

/** Open the event stream, and return its events. EventSource cannot send a header. */
export async function events(connection) {
  let watchdog = setTimeout(() => connection.abort(), LONGEST_SILENCE_MS);
  const pieces = await stream("v1/events?status=true", connection.signal);
  return (async function* () {
    let unfinished = "";
    for await (const piece of pieces) {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => connection.abort(), LONGEST_SILENCE_MS);
      const messages = (unfinished + piece).split("\n\n");
      unfinished = messages.pop();
      for (const message of messages) {
        const [, type, data] = message.match(/^event: (.*)\ndata: (.*)$/) ?? [];
        if (type) yield { type, data: JSON.parse(data) };
      }
    }
  })();
}

// Signing in, with a one-time code from `hostd open` or with a token.

import { call, token } from "./api.js";
import { reconnect } from "./box.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { toast } from "./parts.js";

const LONGEST_CODE = 24; // a token is longer

let refusal = null;

export async function signInWithCode(code) {
  await attempt(async () => (await call("POST", "v1/sign-in", { body: { code } })).token);
}

async function signInWithToken(secret) {
  await attempt(async () => {
    const isKnown = /^[!-~]+$/.test(secret) && (await call("GET", "v1/sign-in", { secret }).catch(unlessUnknown));
    if (!isKnown) throw new Error("that is neither a code nor a token in force; 'hostd open' gives a code");
    return secret;
  });
}

function unlessUnknown(error) {
  if (error.status !== 401) throw error;
}

async function attempt(getSecret) {
  try {
    token.set(await getSecret());
    refusal = null;
  } catch (error) {
    refusal = token.get() ? null : sentence(error.message); // a stale link leaves a signed-in browser as it was
  }
  reconnect();
}

export async function signOut() {
  const ending = call("DELETE", "v1/sign-in");
  token.forget();
  reconnect();
  await ending.catch(() => toast("The box did not hear of this sign-out; 'hostd token revoke' ends the token."));
}

export function signInView() {
  const onsubmit = (event) => {
    event.preventDefault();
    const typed = new FormData(event.currentTarget).get("code").trim();
    (typed.length > LONGEST_CODE ? signInWithToken : signInWithCode)(typed);
  };
  const typing = { autocomplete: "off", autocapitalize: "none", spellcheck: "false", autofocus: true };
  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h2.headline", {}, h("strong", {}, "Sign in")),
    h("p.muted", {}, "Run ", h("code", {}, "hostd open"), " on the box. Follow its link, or type its code here."),
    h("label", {}, h("span", {}, "Code or token"), h("input", { name: "code", required: true, ...typing })),
    h("button.primary", {}, "Sign in"),
    refusal && h("p.note.error", { role: "alert" }, refusal),
  );
}

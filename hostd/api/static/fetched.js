// A reply that a view shows. It is asked for only while it is drawn.

import { call } from "./api.js";
import { box, changed } from "./box.js";

const SHORTEST_GAP_MS = 200; // so that a burst of changes is not a burst of requests

export class Fetched {
  reply = null; // the latest, which stays while the next is on its way
  refusal = null;
  #target;
  #version;
  #askedAt = -Infinity;
  #isAsking = false;

  /** Ask again if the target or the version is new. By default that is whenever a job has ended. */
  from(target, version = box.finishedVersion) {
    const isStale = version !== this.#version && performance.now() - this.#askedAt > SHORTEST_GAP_MS;
    if ((target !== this.#target || isStale) && !this.#isAsking && box.link === "live") this.#ask(target, version);
    return this;
  }

  async #ask(target, version) {
    [this.#target, this.#version, this.#askedAt, this.#isAsking] = [target, version, performance.now(), true];
    try {
      [this.reply, this.refusal] = [await call("GET", target), null];
    } catch (error) {
      if (error.status) [this.reply, this.refusal] = [null, error.message];
      else this.#version = undefined; // it got no answer, so try again
    }
    this.#isAsking = false;
    changed();
  }
}

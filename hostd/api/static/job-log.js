// Following one job's log. After an outage or a retry it goes on from where it was, so the reader's place stays.

import { path, stream } from "./api.js";
import { box, changed } from "./box.js";
import { Log, LOG_TAIL } from "./log.js";
import { empty } from "./parts.js";

const RETRY_MS = 1000;
const LONGEST_CUT_LINE_BYTES = 1000;
const NEWLINE = 10;

const pause = () => new Promise((resume) => setTimeout(resume, RETRY_MS));

export class JobLog {
  #log = new Log();
  #decoder = new TextDecoder();
  #offset = 0;
  #state = "opening"; // then "open", and "ended"
  #refusal = null;
  #following = null;
  #connection = new AbortController();

  view(job) {
    this.#follow(job);
    const refusal = this.#refusal && empty(this.#refusal);
    if (this.#log.isEmpty) return refusal || empty(this.#whyEmpty(job));
    return [this.#log.view(`hostd logs ${job.id}`), refusal];
  }

  close() {
    this.#connection.abort();
    this.#following = null;
  }

  #whyEmpty(job) {
    if (job.attached) return "Its output goes to the terminal that ran it.";
    if (this.#state === "ended") return "No output.";
    if (box.link === "offline") return "The log cannot be read until the box answers.";
    return this.#state === "open" && job.state !== "finished" ? "No output yet." : "Loading…";
  }

  #follow(job) {
    const wanted = box.link === "live" ? `until ${job.finished_at}` : null;
    if (wanted === this.#following) return;
    this.close();
    [this.#following, this.#refusal] = [wanted, null];
    if (wanted) this.#keepReading(job.id, (this.#connection = new AbortController()).signal);
  }

  async #keepReading(id, signal) {
    for (this.#state = "opening"; !signal.aborted; await pause()) {
      try {
        return await this.#read(id, signal);
      } catch (error) {
        if (error.status) this.#refusal = error.message;
      } finally {
        changed();
      }
    }
  }

  async #read(id, signal) {
    const target = `${path("jobs", id, "log")}?follow=true&tail=${LOG_TAIL}&offset=${this.#offset}`;
    const { headers, pieces } = await stream(target, signal);
    let start = Number(headers.get("Hostd-Log-Offset"));
    [this.#state, this.#refusal] = ["open", null];
    changed();
    for await (const piece of pieces) {
      signal.throwIfAborted();
      const bytes = start === this.#offset ? piece : this.#beginAnew(start, piece);
      this.#log.add(this.#decoder.decode(bytes, { stream: true }));
      start = this.#offset += bytes.length;
      while (this.#log.isFull && !signal.aborted) await pause();
    }
    this.#state = "ended";
  }

  /** Return the first piece after a cut, less what is left of the line that was cut. */
  #beginAnew(start, piece) {
    const skipped = piece.subarray(0, LONGEST_CUT_LINE_BYTES).indexOf(NEWLINE) + 1;
    this.#offset = start + skipped;
    [this.#log, this.#decoder] = [new Log(this.#offset), new TextDecoder()];
    return piece.subarray(skipped);
  }
}

// A log that grows while it is read. It keeps to its end until the reader scrolls up or selects some of it.

import { changed } from "./box.js";
import { h } from "./dom.js";

export const LOG_TAIL = 200_000; // asked for in bytes, and kept in characters
const MOST_HELD = 5 * LOG_TAIL; // kept for a reader who holds the place
const BLOCK = 4000;
const LONGEST_LINE = 50_000;
const SLACK_PX = 4;
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]/g;

const endPositions = new WeakMap(); // for each element, where it was last scrolled to show the end
let lastKey = 0;

/** Text as a terminal would leave it: with no colours, and with only the last state of a progress bar. */
export const asShown = (text) =>
  text
    .replace(TERMINAL_CODES, "")
    .split("\n")
    .map((line) => line.split("\r").findLast(Boolean) ?? "")
    .join("\n");

/** The text is kept in blocks of whole lines, so that adding and dropping some leaves the others' nodes alone. */
export class Log {
  #id = `log-${++lastKey}`;
  #blocks = [];
  #rest = ""; // after the last block; it becomes the next one, in the same node
  #restKey = 0;
  #cutBytes;

  /** `cutBytes` is how much of the log comes before the text that will be added. */
  constructor(cutBytes = 0) {
    this.#cutBytes = cutBytes;
  }

  get isEmpty() {
    return this.#length === 0;
  }

  /** If so, add no more until the reader lets go. */
  get isFull() {
    return this.#length > MOST_HELD && this.#isHeld;
  }

  add(text) {
    this.#rest += text;
    for (let end; (end = blockEnd(this.#rest)); this.#rest = this.#rest.slice(end)) {
      const raw = this.#rest.slice(0, end);
      this.#blocks.push({ key: this.#restKey++, raw, shown: asShown(raw) });
    }
    if (!this.#isHeld) while (this.#length - this.#blocks[0]?.raw.length >= LOG_TAIL) this.#dropBlock();
    changed();
  }

  /** For a log that is fetched whole each time. This does nothing while the reader holds a place. */
  replace(text) {
    if (this.#isHeld) return;
    [this.#blocks, this.#rest, this.#restKey, this.#cutBytes] = [[], "", 0, 0];
    this.add(text);
  }

  /** `command` is what prints the whole log on the box. */
  view(command, label = "Output") {
    if (!this.#isHeld) queueMicrotask(() => this.#scrollToEnd()); // once the page has been patched
    const blocks = [...this.#blocks, { key: this.#restKey, shown: asShown(this.#rest) }];
    const text = blocks.map(({ key, shown }) => h("span", { "data-key": key }, shown));
    const cut = `The first ${kilobytes(this.#cutBytes)} of this log are left out. For all of it, run `;
    const onclick = () => (getSelection().removeAllRanges(), this.#scrollToEnd(), changed());
    return [
      this.#cutBytes > 0 && h("p.muted", { "data-key": "cut" }, cut, h("code", {}, command)),
      h(
        "div.log-frame",
        { "data-key": this.#id },
        h("pre.log", { id: this.#id, tabindex: 0, role: "region", "aria-label": label }, text),
        this.#isHeld && !this.#showsEnd && h("button", { type: "button", onclick }, "Go to the end"),
      ),
    ];
  }

  get #length() {
    return this.#blocks.reduce((sum, block) => sum + block.raw.length, this.#rest.length);
  }

  get #element() {
    return document.getElementById(this.#id);
  }

  get #showsEnd() {
    const { scrollHeight, scrollTop, clientHeight } = this.#element;
    return scrollHeight - scrollTop - clientHeight <= SLACK_PX;
  }

  get #isHeld() {
    const [element, selection] = [this.#element, getSelection()];
    if (!element) return false;
    const isScrolledUp = element.scrollTop < endPositions.get(element) - SLACK_PX && !this.#showsEnd;
    return isScrolledUp || (!selection.isCollapsed && selection.containsNode(element, true));
  }

  #dropBlock() {
    this.#cutBytes += new TextEncoder().encode(this.#blocks.shift().raw).length;
  }

  #scrollToEnd() {
    const element = this.#element;
    if (!element) return;
    element.scrollTop = element.scrollHeight;
    endPositions.set(element, element.scrollTop);
  }
}

/** Return the length of the text's first block, or 0 if it does not fill one yet. */
function blockEnd(text) {
  const lineEnd = text.indexOf("\n", BLOCK) + 1;
  if (lineEnd > 0 && lineEnd <= LONGEST_LINE) return lineEnd;
  if (text.length <= LONGEST_LINE) return 0;
  return text.codePointAt(LONGEST_LINE - 1) > 0xffff ? LONGEST_LINE + 1 : LONGEST_LINE; // never half a character
}

const kilobytes = (bytes) => `${Math.ceil(bytes / 1000).toLocaleString()}\u00a0kB`;

// <pgwake-stream-source src stream since token token-url>: Turbo Streams, from one pattern.
//
// The attribute `since` is always the place that the page reflects. Turbo caches a page by cloning
// it, so a page that comes back with Back or Forward replays just what it missed.

import { connect } from "./client.js";

/** @import { Client, Subscription } from "./pgwake" */

const TAG = "pgwake-stream-source";

/** A page that comes with such a cursor again, from some cache, must not refresh for ever. */
const refreshedFor = new Set();

/**
 * Turbo renders at the next repaint, when the page may be cached or gone. This does it at once.
 * @param {string} html
 */
function renderNow(html) {
  /** @param {any} event */
  const render = (event) => {
    if (event.defaultPrevented) return;
    event.preventDefault();
    Promise.resolve(event.detail.render(event.target)).catch(console.error);
  };
  // The last to hear of it, after the page's own listeners.
  addEventListener("turbo:before-stream-render", render);
  try {
    /** @type {any} */ (globalThis).Turbo.renderStreamMessage(html);
  } finally {
    removeEventListener("turbo:before-stream-render", render);
  }
}

if (globalThis.customElements && !customElements.get(TAG)) {
  class StreamSource extends HTMLElement {
    static observedAttributes = ["src", "stream", "since", "token"];
    /** @type {Client | undefined} */
    #client;
    #isWriting = false;
    #isStale = false;
    #turn = 0;

    connectedCallback() {
      this.#restart();
    }

    disconnectedCallback() {
      this.#restart();
    }

    /** As when a refresh morphs the page: it now reflects the new cursor.
     * @param {string} _name @param {string | null} before @param {string | null} after */
    attributeChangedCallback(_name, before, after) {
      if (!this.#isWriting && before !== after) this.#restart();
    }

    async #restart() {
      const turn = ++this.#turn;
      this.#client?.close();
      this.#client = undefined;
      await customElements.whenDefined("turbo-stream");
      if (turn === this.#turn && this.isConnected) this.#subscribe();
    }

    #subscribe() {
      const token = this.getAttribute("token") ?? undefined;
      const canRenew = token !== undefined || this.hasAttribute("token-url");
      this.#isStale = false;
      this.#client = connect({
        url: this.getAttribute("src") ?? undefined,
        token,
        getToken: canRenew ? () => this.#renewToken() : undefined,
        withCredentials: this.hasAttribute("with-credentials"),
      });
      const keepPlace = () => this.#isStale || this.#write("since", subscription.cursor ?? null);
      /** @type {Subscription} */
      const subscription = this.#client.subscribe(this.getAttribute("stream") ?? "", {
        since: this.getAttribute("since") ?? undefined,
        onEvent: ({ data }) => {
          keepPlace();
          if (typeof data === "string") renderNow(data);
        },
        onReady: keepPlace,
        onResync: (resync) => this.#refresh(resync),
        onState: (state) => this.toggleAttribute("connected", state === "live"),
        onError: (error) => {
          if (this.#emit("error", error)) console.error(error);
        },
      });
    }

    /** @param {unknown} resync */
    #refresh(resync) {
      const place = `${this.getAttribute("stream")} ${this.getAttribute("since")}`;
      if (!this.#emit("resync", resync) || refreshedFor.has(place)) return;
      refreshedFor.add(place);
      // If the user leaves first, the cached page must resync again.
      this.#isStale = true;
      this.#visitAgain(this.#turn);
    }

    /** Turbo's own refresh is dropped during a visit, such as the one that restored this page.
     * @param {number} turn */
    #visitAgain(turn) {
      const { Turbo } = /** @type {any} */ (globalThis);
      if (turn !== this.#turn) return;
      if (Turbo.navigator.currentVisit) setTimeout(() => this.#visitAgain(turn), 100);
      else Turbo.visit(location.href, { action: "replace", shouldCacheSnapshot: false });
    }

    /** From `token-url`, or else from the page itself, whose own code decides who may have one. */
    async #renewToken() {
      const url = this.getAttribute("token-url");
      const headers = { Accept: url ? "text/plain" : "text/html" };
      const response = await fetch(url ?? location.href, { headers, cache: "no-store" });
      if (response.status >= 500 || response.status === 429)
        throw new Error(`status ${response.status}`);
      if (!response.ok || (url && response.redirected)) return null;
      const text = await response.text();
      const sources = url
        ? []
        : new DOMParser().parseFromString(text, "text/html").querySelectorAll(TAG);
      const same = [...sources].find(
        (source) => source.getAttribute("stream") === this.getAttribute("stream"),
      );
      const token = url ? text.trim() : same?.getAttribute("token");
      if (token) this.#write("token", token);
      return token || null;
    }

    /** @param {string} name @param {string | null} value */
    #write(name, value) {
      this.#isWriting = true;
      if (value) this.setAttribute(name, value);
      this.#isWriting = false;
    }

    /** False if a listener has prevented the default. @param {string} name @param {unknown} detail */
    #emit(name, detail) {
      return this.dispatchEvent(
        new CustomEvent(`pgwake:${name}`, { bubbles: true, cancelable: true, detail }),
      );
    }
  }
  customElements.define(TAG, StreamSource);
}

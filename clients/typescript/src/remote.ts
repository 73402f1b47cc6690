// `tollbar serve`, over connections that are kept.

import http from "node:http";
import https from "node:https";
import { text } from "node:stream/consumers";

import { StartError } from "./errors.ts";
import { isPlainObject, parse, type Json } from "./json.ts";
import { CLOSED, TIMED_OUT, type Transport } from "./transport.ts";

const MAX_CONNECTIONS = 64;
/** Shorter than a balancer's usual limit, so that no event is sent on a connection that the other end is closing. */
const IDLE_TIMEOUT_MS = 4_000;

/** Follows no redirect and repeats no request: the first would leak the token, and the second could charge twice. */
export class Remote implements Transport {
  readonly #url: URL;
  readonly #client: typeof http | typeof https;
  readonly #agent: http.Agent;
  readonly #headers: http.OutgoingHttpHeaders;
  readonly #timeoutMs: number;
  readonly #inFlight = new Set<Promise<Json>>();
  #isClosed = false;

  constructor(url: string, token: string, timeoutMs: number) {
    if (!/^https?:\/\//i.test(url) || !URL.canParse(url)) {
      throw new StartError("give url as http://HOST:PORT or https://HOST");
    }
    if (!/^[ -~]+$/.test(token)) {
      throw new StartError("give the token that `tollbar tokens create` printed, as `token` or in TOLLBAR_TOKEN");
    }
    const { origin, pathname, protocol } = new URL(url);
    this.#url = new URL(`${origin}${pathname.replace(/\/$/, "")}/v1/events`);
    this.#client = protocol === "https:" ? https : http;
    this.#agent = new this.#client.Agent({ keepAlive: true, maxSockets: MAX_CONNECTIONS, timeout: IDLE_TIMEOUT_MS });
    this.#headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
    this.#timeoutMs = timeoutMs;
  }

  async send(_id: string, event: string): Promise<Json> {
    if (this.#isClosed) throw new Error(CLOSED);
    const answer = this.#post(event);
    this.#inFlight.add(answer);
    return answer.finally(() => this.#inFlight.delete(answer));
  }

  #post(event: string): Promise<Json> {
    let timer: NodeJS.Timeout | undefined;
    const answer = new Promise<Json>((resolve, reject) => {
      const request = this.#client.request(this.#url, { method: "POST", agent: this.#agent, headers: this.#headers });
      timer = setTimeout(() => {
        reject(new Error(TIMED_OUT));
        request.destroy();
      }, this.#timeoutMs);
      request.on("error", reject).on("response", (response) => void readAnswer(response).then(resolve, reject));
      request.end(event);
    });
    return answer.finally(() => {
      clearTimeout(timer);
    });
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.allSettled(this.#inFlight);
    this.#agent.destroy();
  }
}

/** Reads a response's body. Only a deny is believed under a status other than 200. */
async function readAnswer(response: http.IncomingMessage): Promise<Json> {
  const answer = await text(response)
    .then(parse)
    .catch(() => null);
  if (isPlainObject(answer) && (response.statusCode === 200 || answer.decision === "deny")) return answer;
  throw new Error(
    `the server answered ${String(response.statusCode)} with no decision; check that it is \`tollbar serve\``,
  );
}

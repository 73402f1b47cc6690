import type { Json } from "./json.ts";

/** A way to reach a gate. */
export interface Transport {
  /** Sends an event's text, and returns the parsed answer. It rejects if there is none within the timeout. */
  send(id: string, event: string): Promise<Json>;
  close(): Promise<void>;
}

export const TIMED_OUT = "it did not answer in time";
export const CLOSED = "the gate is closed";

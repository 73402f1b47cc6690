// `tollbar check` as a child process.

import { spawn, spawnSync, type ChildProcessByStdio } from "node:child_process";
import { existsSync } from "node:fs";
import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { fileURLToPath } from "node:url";

import { StartError } from "./errors.ts";
import { isPlainObject, parse, type Json } from "./json.ts";
import { CLOSED, TIMED_OUT, type Transport } from "./transport.ts";

const RESTART_AFTER_MS = 1_000;
const START_TIMEOUT_MS = 60_000;
const CLOSE_TIMEOUT_MS = 10_000;

/** All that starts the process, so that a replacement is the same after a change of folder or environment. */
interface Command {
  program: string;
  args: string[];
  cwd: string;
  env: NodeJS.ProcessEnv;
}

/** Prefers the program that came with this package to one on PATH, since the two were made for each other. */
function findProgram(): string {
  if (process.env.TOLLBAR_BINARY) return process.env.TOLLBAR_BINARY;
  const name = process.platform === "win32" ? "tollbar.exe" : "tollbar";
  const bundled = fileURLToPath(new URL(`bin/${name}`, import.meta.url));
  return existsSync(bundled) ? bundled : name;
}

/** Runs the command with no events, which only opens the policy and the state. */
function tryCommand({ program, args }: Command): void {
  const trial = spawnSync(program, args, { input: "", encoding: "utf8", timeout: START_TIMEOUT_MS, windowsHide: true });
  if (trial.error) {
    const advice = "install a package that was packed for this platform, or set TOLLBAR_BINARY";
    throw new StartError(`cannot run ${program} (${trial.error.message}); ${advice}`, { cause: trial.error });
  }
  if (trial.status !== 0) {
    throw new StartError(trial.stderr.trim() || `${program} ended with status ${String(trial.status ?? trial.signal)}`);
  }
}

/** Keeps one process, and replaces it a moment after it dies. Events meanwhile are denied. */
export class Child implements Transport {
  readonly #command: Command;
  readonly #restarts: boolean;
  readonly #timeoutMs: number;
  #process: Process;
  #foundDeadAt: number | undefined;
  #isClosed = false;

  constructor(flags: string[], restarts: boolean, timeoutMs: number) {
    const args = ["check", "--concurrent", ...flags];
    this.#command = { program: findProgram(), args, cwd: process.cwd(), env: { ...process.env } };
    this.#restarts = restarts;
    this.#timeoutMs = timeoutMs;
    tryCommand(this.#command);
    this.#process = new Process(this.#command);
  }

  async send(id: string, event: string): Promise<Json> {
    if (this.#isClosed) throw new Error(CLOSED);
    if (this.#process.hasEnded) this.#restart();
    return this.#process.send(id, event, this.#timeoutMs);
  }

  /** Replaces the process, or throws if it may not be replaced now. */
  #restart(): void {
    if (!this.#restarts) throw new Error("the gate's state was in the memory of a process that has ended");
    this.#foundDeadAt ??= performance.now();
    if (performance.now() - this.#foundDeadAt < RESTART_AFTER_MS) throw new Error("the gate's process has ended");
    this.#foundDeadAt = undefined;
    this.#process = new Process(this.#command);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await this.#process.close();
  }
}

interface Waiter {
  resolve: (answer: Json) => void;
  reject: (error: Error) => void;
  timer: NodeJS.Timeout;
}

/** One process. Neither it nor its pipes keep Node running: only the timers of unanswered events do. */
class Process {
  hasEnded = false;
  readonly #child: ChildProcessByStdio<Writable, Readable, null>;
  readonly #exited: Promise<void>;
  /** The unanswered events by id. One that timed out stays, so that its late answer is expected. */
  readonly #unanswered = new Map<string, Waiter[]>();
  /** Those of them that have not timed out. */
  readonly #awaited = new Set<Waiter>();
  #partialLine = "";

  constructor({ program, args, cwd, env }: Command) {
    // In a session of its own, Ctrl-C does not reach it. It ends when its input does.
    const child = spawn(program, args, {
      cwd,
      env,
      stdio: ["pipe", "pipe", "inherit"],
      detached: true,
      windowsHide: true,
    });
    this.#child = child;
    this.#exited = new Promise((resolve) => child.on("exit", resolve).on("error", resolve)).then(() => undefined);
    const end = () => {
      this.#end("the gate's process has ended");
    };
    child.on("error", end);
    child.stdin.on("error", end);
    child.stdout.on("error", end).on("close", end);
    child.stdout.setEncoding("utf8").on("data", this.#read.bind(this));
    child.unref();
    for (const pipe of [child.stdin, child.stdout]) (pipe as typeof pipe & Pick<Socket, "unref">).unref();
  }

  send(id: string, event: string, timeoutMs: number): Promise<Json> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => {
        this.#giveUp(waiter);
      }, timeoutMs);
      const waiter = { resolve, reject, timer };
      this.#unanswered.set(id, [...(this.#unanswered.get(id) ?? []), waiter]);
      this.#awaited.add(waiter);
      this.#child.stdin.write(event + "\n");
    });
  }

  #giveUp(waiter: Waiter): void {
    this.#awaited.delete(waiter);
    waiter.reject(new Error(TIMED_OUT));
    // A write that the process does not take would keep Node running, for events that nobody awaits.
    if (this.#awaited.size === 0 && this.#child.stdin.writableLength > 0) this.#end(TIMED_OUT);
  }

  /** Takes a chunk of output. Node's readline would also end a line at U+2028, which JSON allows in a string. */
  #read(chunk: string): void {
    const [first = "", ...others] = chunk.split("\n");
    const lines = [this.#partialLine + first, ...others];
    this.#partialLine = lines.pop() ?? "";
    try {
      for (const line of lines) this.#deliver(parse(line));
    } catch {
      this.#end("the gate's process wrote something that is no decision"); // nothing that it says can be trusted now
    }
  }

  #deliver(answer: Json): void {
    const id = isPlainObject(answer) && typeof answer.id === "string" ? answer.id : "";
    const waiters = this.#unanswered.get(id) ?? [];
    const waiter = waiters.shift();
    if (!waiter) throw new Error("it answers no event");
    if (waiters.length === 0) this.#unanswered.delete(id);
    this.#awaited.delete(waiter);
    clearTimeout(waiter.timer);
    waiter.resolve(answer);
  }

  /** Fails every awaited event, and closes the process's input. */
  #end(why: string): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    for (const waiter of this.#awaited) {
      clearTimeout(waiter.timer);
      waiter.reject(new Error(why));
    }
    this.#awaited.clear();
    this.#unanswered.clear();
    this.#child.stdin.destroy();
    this.#killLater().unref();
  }

  /** Lets the process answer what it has and sign a last checkpoint, and waits until it has gone. */
  async close(): Promise<void> {
    this.#child.stdin.end();
    this.#child.ref();
    this.#killLater();
    await this.#exited;
  }

  #killLater(): NodeJS.Timeout {
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), CLOSE_TIMEOUT_MS);
    void this.#exited.then(() => {
      clearTimeout(timer);
    });
    return timer;
  }
}

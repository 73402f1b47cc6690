// Compiles the client into dist/, and builds the gate into dist/bin for this machine. npm runs it before it packs.

import { spawnSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL(".", import.meta.url)));

/**
 * Runs a program, and ends the build if it fails.
 * @param {string} program
 * @param {string[]} args
 * @param {string} advice what to do if the program cannot be started
 */
function run(program, args, advice) {
  // The package is for this machine, whatever the environment would have Go build for.
  const env = { ...process.env, GOOS: "", GOARCH: "", GOWORK: "off" };
  const { error, status } = spawnSync(program, args, { env, stdio: ["ignore", process.stderr, process.stderr] });
  if (error) console.error(`tollbar: cannot run ${program}; ${advice}.`);
  if (status !== 0) process.exit(1);
}

rmSync("dist", { recursive: true, force: true });
run("tsc", ["--project", "tsconfig.build.json"], "run `npm ci --ignore-scripts` in clients/typescript first");
const flags = ["-trimpath", "-ldflags=-s -w"];
run("go", ["build", ...flags, "-o", "dist/bin/", "../../cmd/tollbar"], "install Go from https://go.dev/dl");
copyFileSync("../../LICENSE", "dist/LICENSE");

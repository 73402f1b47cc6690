// Runs the manual's first sample in the app whose folder is the argument. `make release-check` has installed the
// package there from a git URL, which is too slow for CI.

import { writeFileSync } from "node:fs";
import { join } from "node:path";

import { checkInstalled, samples } from "./install.ts";

const app = process.argv[2] ?? ".";
writeFileSync(join(app, "tollbar.yaml"), samples("Guard a function", "yaml"));
checkInstalled(app);

// `make release-check` runs this. It builds the gate in a new clone of the last commit, which is too slow for CI.

import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { build, checkInstalled, install } from "./install.ts";
import { ROOT } from "./kit.ts";

test("an install from a git URL runs the manual's first sample", () => {
  checkInstalled(install(`git+${pathToFileURL(ROOT).href}#${build(ROOT, "git", "rev-parse", "HEAD")}`));
});

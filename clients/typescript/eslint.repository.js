// ESLint's rules for the repository's JavaScript outside this package. `make lint` runs it from the root.

import js from "@eslint/js";
import { defineConfig } from "eslint/config";

/** @param {string[]} names */
const readonly = (names) => Object.fromEntries(names.map((name) => /** @type {const} */ ([name, "readonly"])));

const browser = [
  "document",
  "window",
  "location",
  "history",
  "localStorage",
  "sessionStorage",
  "fetch",
  "AbortController",
  "AbortSignal",
  "setTimeout",
  "clearTimeout",
  "DOMParser",
  "matchMedia",
  "getSelection",
  "URLSearchParams",
  "FormData",
  "addEventListener",
];
const pages = ["internal/front/console/static/*.js"];

export default defineConfig(
  js.configs.recommended,
  { ignores: pages, languageOptions: { globals: readonly(Object.getOwnPropertyNames(globalThis)) } },
  { files: pages, languageOptions: { sourceType: "script", globals: readonly(browser) } },
  // `hook install` puts the settings in this name's place.
  { files: ["internal/front/hook/hostconfig/plugin.js"], languageOptions: { globals: readonly(["SETTINGS"]) } },
);

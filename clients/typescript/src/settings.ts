// Refuses the settings with which a request to a model could bring a tool that the provider runs.

import { StartError } from "./errors.ts";

/** These are in the names of the settings with which providers switch on tools of their own. */
const HOSTED_WORDS = new RegExp(
  "tool|function|mcp|plugin|agent|skill|connector|extension|capabilit|server|search|brows|web$|fetch|retriev|" +
    "grounding|datasource|interpreter|execution|sandbox|container|shell|computer|compound|cachedcontent",
);
/** The settings that hold the app's own data, a schema or a choice. */
const DATA = /metadata|(schema|headers|labels)$|^guided|^(responseformat|text|outputconfig|outputformat|logitbias)$/;
/** The settings that bring no tool, although their words would suggest one. */
const HARMLESS = new Set([
  "allowedtools",
  "contextmanagement",
  "disableparalleltooluse",
  "functioncall",
  "maxtoolcalls",
  "parallelfunctioncalling",
  "paralleltoolcalls",
  "retrievalconfig",
  "streamfunctioncallarguments",
  "structuredoutputswithtools",
  "toolchoice",
  "toolconfig",
  "toolstream",
  "toolstreaming",
  "useragent",
]);

/** Throws `StartError` if the name of a setting that is switched on, at any depth, suggests a tool. */
export function checkSettings(settings: unknown): void {
  if (typeof settings !== "object" || settings === null) return;
  for (const [name, value] of Object.entries(settings)) {
    const word = name.replace(/[_-]/g, "").toLowerCase();
    if (isOff(value) || DATA.test(word) || HARMLESS.has(word)) continue;
    if (HOSTED_WORDS.test(word)) {
      throw new StartError(
        `cannot guard the setting "${name}": it could declare or run a tool that the gate cannot judge; remove it`,
      );
    }
    checkSettings(value);
  }
}

function isOff(value: unknown): boolean {
  return !value || (Array.isArray(value) && value.length === 0);
}

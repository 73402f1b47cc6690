// A person's browser and their agent, which is the official client. All that they are shown goes into the file `seen`.
import assert from 'node:assert/strict';
import { appendFileSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';

import { auth, Client, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';

const agentCallback = 'http://127.0.0.1/agent';

/** Keeps cookies, follows redirects, and fills in an issuer's forms. */
export class Browser {
  #cookies = new Map();

  /** @param {string} name that it signs in with @param {Record<string, string>} others names, by issuer's origin */
  constructor(name, others = {}) {
    this.name = name;
    this.others = others;
    this.setCookies = [];
  }

  /**
   * @param {string} url
   * @param {{form?: Record<string, string>, until?: string}} options `until` stops it before a URL with that text
   * @returns {Promise<{url: string, status?: number, text?: string}>}
   */
  async open(url, { form, until } = {}) {
    if (until && url.includes(until)) return { url };
    const { origin, hostname } = new URL(url);
    assert.equal(hostname, '127.0.0.1');
    const jar = this.#cookies.get(origin) ?? new Map();
    this.#cookies.set(origin, jar);
    const response = await fetch(url, {
      method: form ? 'POST' : 'GET',
      body: form && new URLSearchParams(form),
      headers: { cookie: [...jar.values()].join('; ') },
      redirect: 'manual',
    });
    for (const cookie of response.headers.getSetCookie()) {
      this.setCookies.push(cookie);
      jar.set(cookie.split('=')[0], cookie.split(';')[0]);
    }
    const text = await response.text();
    appendFileSync('seen', `${url}\n${[...response.headers]}\n${text}\n`);
    const location = response.headers.get('location');
    if (location) return this.open(new URL(location, url).href, { until });
    const prompt = text.match(/name="prompt" value="(\w+)"/)?.[1];
    if (!prompt) return { url, status: response.status, text };
    return this.open(url, { form: { prompt, login: this.others[origin] ?? this.name, password: 'any' }, until });
  }
}

/**
 * Signs in to the gate as an MCP client does, by its challenge and metadata alone.
 * @param {string} gate
 * @param {Browser} browser
 * @returns {Promise<string>} a JWT
 */
export async function signInToGate(gate, browser) {
  const kept = {};
  const authProvider = {
    redirectUrl: agentCallback,
    clientMetadata: { redirect_uris: [agentCallback], token_endpoint_auth_method: 'none' },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => { kept.client = client; },
    tokens: () => kept.tokens,
    saveTokens: (tokens) => { kept.tokens = tokens; },
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => { kept.verifier = verifier; },
    discoveryState: () => kept.discovery,
    saveDiscoveryState: (discovery) => { kept.discovery = discovery; },
    redirectToAuthorization: (url) => { kept.url = url; },
  };
  const serverUrl = new URL(`${gate}/mcp`);
  const client = new Client({ name: 'agent', version: '1' });
  await assert.rejects(client.connect(new StreamableHTTPClientTransport(serverUrl, { authProvider })));
  assert.equal(kept.url.searchParams.get('scope'), 'tollbar-agent');
  const answer = new URL((await browser.open(kept.url.href, { until: agentCallback })).url).searchParams;
  await auth(authProvider, { serverUrl, authorizationCode: answer.get('code'), iss: answer.get('iss') });
  return kept.tokens.access_token;
}

/** @param {string} gate @param {string} token */
export function overHTTP(gate, token) {
  const headers = { Authorization: `Bearer ${token}` };
  return new StreamableHTTPClientTransport(new URL(`${gate}/mcp`), { requestInit: { headers } });
}

/**
 * Connects an agent. With `onLink` it takes URL elicitations.
 * @param {object} transport
 * @param {{isNewEra?: boolean, onLink?: (url: string) => void}} options
 */
export async function connect(transport, { isNewEra, onLink } = {}) {
  const agent = { changes: 0, completed: [] };
  const client = new Client({ name: 'agent', version: '1' }, {
    capabilities: onLink ? { elicitation: { url: {} } } : {},
    versionNegotiation: { mode: isNewEra ? { pin: '2026-07-28' } : 'legacy' },
    listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: () => agent.changes++ } },
  });
  if (onLink) {
    client.setRequestHandler('elicitation/create', ({ params }) => {
      onLink(params.url);
      return { action: 'accept' };
    });
    client.setNotificationHandler('notifications/elicitation/complete', ({ params }) => {
      agent.completed.push(params.elicitationId);
    });
  }
  await client.connect(transport);
  const deliver = transport.onmessage;
  transport.onmessage = (message, extra) => {
    appendFileSync('seen', `${JSON.stringify(message)}\n`);
    deliver(message, extra);
  };
  agent.tools = async () => (await client.listTools()).tools.map((tool) => tool.name).sort();
  agent.call = async (name) => (await client.callTool({ name, arguments: {} })).content[0].text;
  agent.close = () => client.close();
  return agent;
}

/** @param {string} text @returns {string} */
export function linkIn(text) {
  assert.match(text, /must sign in.* https?:\S+$/);
  return text.split(' ').at(-1);
}

/** @param {string} what @param {() => unknown} holds */
export async function eventually(what, holds) {
  for (const end = Date.now() + 60_000; !holds(); await setTimeout(20)) {
    assert.ok(Date.now() < end, `waited in vain for ${what}`);
  }
}

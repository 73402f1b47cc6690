// A person uses a tracker through `tollbar mcp`: as one of the policy's servers, and by --url.
import assert from 'node:assert/strict';

import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';

import { Browser, connect, eventually, linkIn } from './people.mjs';
import { startTracker } from './services.mjs';

const tracker = await startTracker();
const env = { ...process.env, TRACKER: tracker.url };

for (const [user, prefix, isNewEra] of [['ann', 'tracker__', false], ['bob', '', false], ['cara', 'tracker__', true]]) {
  const args = ['mcp', '--user', user, ...(prefix ? [] : ['--url', tracker.url])];
  const start = () => connect(new StdioClientTransport({ command: 'tollbar', args, env }), { isNewEra });
  const agent = await start();
  assert.deepEqual(await agent.tools(), [`${prefix}sign_in`]);
  const link = linkIn(await agent.call(`${prefix}sign_in`));

  // Only the browser that opened the link can bring the answer back.
  const browser = new Browser(user);
  const trackersPage = await browser.open(link, { until: 'resource=' });
  assert.equal((await new Browser('mallory').open(trackersPage.url)).status, 400);
  assert.match((await browser.open(trackersPage.url)).text, /You are signed in/);
  await eventually('the list to change', () => agent.changes > 0);
  assert.deepEqual(await agent.tools(), ['close', 'pay', 'whoami'].map((tool) => prefix + tool));
  assert.equal(await agent.call(`${prefix}whoami`), `${user} whoami`);
  await agent.close();

  const later = await start();
  assert.equal(await later.call(`${prefix}whoami`), `${user} whoami`);
  await later.close();
}

// A client of the newer protocol is told what to do if the tracker turns out to be older.
tracker.isOld = true;
const transport = new StdioClientTransport({ command: 'tollbar', args: ['mcp', '--user', 'dave'], env });
const dave = await connect(transport, { isNewEra: true });
await new Browser('dave').open(linkIn(await dave.call('tracker__sign_in')));
assert.match(await dave.call('tracker__whoami'), /connect this client again/);
process.exit();

// People use a tracker through the gate whose URL is the argument. It writes the services' addresses to standard
// output, and starts once a line with API tokens comes in.
import assert from 'node:assert/strict';
import { once } from 'node:events';

import { Browser, connect, eventually, linkIn, overHTTP, signInToGate } from './people.mjs';
import { startCompany, startTracker, startWiki } from './services.mjs';

const gate = process.argv[2];
const [company, tracker, wiki] = await Promise.all([startCompany(gate), startTracker(), startWiki()]);
console.log(`READY ${company.issuer} ${tracker.url} ${wiki}`);
const tokens = String(await once(process.stdin, 'data')).trim().split(' ');
const [caraToken, nobodyToken, carasOwnToken, davesOwnToken] = tokens;

/** @param {string} name at the company @param {string} account at the tracker */
const browserOf = (name, account) => new Browser(account, { [company.issuer]: name });
const signedIn = /You are signed in to .*tracker/;
const allTools = ['tracker__close', 'tracker__pay', 'tracker__whoami', 'wiki__whoami'];

// Before her sign-in, Ann has the other servers, and a tool that gives the link.
const annsBrowser = browserOf('ann', 'ann@tracker');
const annsJWT = await signInToGate(gate, annsBrowser);
const ann = await connect(overHTTP(gate, annsJWT));
assert.deepEqual(await ann.tools(), ['tracker__sign_in', 'wiki__whoami']);
assert.equal(await ann.call('wiki__whoami'), 'ann');
assert.match(await ann.call('locked__any'), /refuses the gate's credentials \(401\)/);
const annsLink = linkIn(await ann.call('tracker__sign_in'));
assert.equal(linkIn(await ann.call('tracker__whoami')), annsLink);

// Bob can use neither her link, nor the tracker's page that it leads her to. A link works once.
const bobsBrowser = browserOf('bob', 'brief');
assert.match((await bobsBrowser.open(annsLink)).text, /made for someone else/);
const trackersPage = await annsBrowser.open(annsLink, { until: 'resource=' });
assert.match((await bobsBrowser.open(trackersPage.url)).text, /began in another browser/);
assert.equal((await annsBrowser.open(annsLink)).status, 410);
assert.deepEqual(tracker.latest, {});

// She signs in, at the other replica, and her agent is told.
let changes = ann.changes;
assert.match((await annsBrowser.open(linkIn(await ann.call('tracker__sign_in')))).text, signedIn);
await eventually('the list to change', () => ann.changes > changes);
assert.deepEqual(await ann.tools(), allTools);
assert.match(await ann.call('tracker__sign_in'), /is signed in/);
assert.match((await annsBrowser.open(`${gate}/console/approvals`)).url, /console\/sign-in/);

// Bob's client takes URLs. He has begun a sign-in of his own, which does not let him finish hers either.
const bob = await connect(overHTTP(gate, await signInToGate(gate, bobsBrowser)), { onLink: assert.fail });
const refusal = await bob.call('tracker__whoami').then(assert.fail, (error) => error);
assert.equal(refusal.code, -32042);
const [elicitation] = refusal.data.elicitations;
assert.match((await bobsBrowser.open(elicitation.url)).text, signedIn);
await eventually('the elicitation to complete', () => bob.completed.includes(elicitation.elicitationId));

// Each is themselves upstream. A token is refreshed when its time is over, and when the server refuses it.
assert.equal(await ann.call('tracker__whoami'), 'ann@tracker whoami');
assert.equal(await bob.call('tracker__whoami'), 'brief whoami');
assert.equal(await bob.call('wiki__whoami'), 'bob');
await eventually('the token to expire', () => tracker.refreshes > 0 || tracker.latest.brief.isExpired);
assert.equal(await bob.call('tracker__whoami'), 'brief whoami');
assert.equal(tracker.refreshes, 1);
await tracker.dropAccessToken('ann@tracker');
assert.equal(await ann.call('tracker__whoami'), 'ann@tracker whoami');
assert.equal(tracker.refreshes, 2);

// A tool that needs another scope leads to a sign-in. The rest work meanwhile, and Bob's browser cannot finish it.
const stepUp = await annsBrowser.open(linkIn(await ann.call('tracker__close')), { until: '/connect/callback?' });
assert.equal(await ann.call('tracker__whoami'), 'ann@tracker whoami');
assert.match((await bobsBrowser.open(stepUp.url)).text, /began in another browser/);
assert.match((await annsBrowser.open(linkIn(await ann.call('tracker__close')))).text, signedIn);
assert.equal(await ann.call('tracker__close'), 'ann@tracker close');

// The same issuer signs an approver in to the console.
const request = (await ann.call('tracker__pay')).match(/ap_\w+/)[0];
const boss = browserOf('boss', 'boss');
const page = await boss.open(`${gate}/console/oidc?next=/console/approvals/${request}`);
assert.match(boss.setCookies.find((cookie) => cookie.startsWith('__Host-tollbar_console')), /HttpOnly; Secure/);
const key = page.text.match(/name="key" value="(\w+)"/)[1];
assert.equal((await boss.open(`${page.url}/approve`, { form: { key } })).status, 200);

// A revoked grant leads to a new sign-in. The call that met it keeps its approval and its one place in the limit.
await tracker.revoke('ann@tracker');
assert.match((await annsBrowser.open(linkIn(await ann.call('tracker__pay')))).text, signedIn);
assert.equal(await ann.call('tracker__pay'), 'ann@tracker pay');
assert.match(await ann.call('tracker__pay'), /limit_exceeded/);
assert.deepEqual(tracker.ran.filter((call) => !call.endsWith('whoami')), ['ann@tracker close', 'ann@tracker pay']);
assert.equal(await bob.call('tracker__whoami'), 'brief whoami');

// Cara has an API token, and a client of the newer protocol. Her one call waits for her sign-in, and then runs.
const carasBrowser = new Browser('cara@tracker');
let signingIn;
const signInWithToken = async (link) => {
  const { text } = await carasBrowser.open(link);
  assert.match(text, /&lt;b&gt;cara/);
  assert.equal((await carasBrowser.open(link, { form: { token: `${carasOwnToken}x` } })).status, 403);
  for (const token of [caraToken, nobodyToken, annsJWT]) {
    assert.match((await carasBrowser.open(link, { form: { token } })).text, /needs a token with the role user/);
  }
  assert.match((await carasBrowser.open(link, { form: { token: davesOwnToken } })).text, /made for someone else/);
  assert.match((await carasBrowser.open(link, { form: { token: carasOwnToken } })).text, signedIn);
};
const onLink = (link) => { signingIn = signInWithToken(link); };
const cara = await connect(overHTTP(gate, caraToken), { isNewEra: true, onLink });
assert.deepEqual(await cara.tools(), ['tracker__sign_in', 'wiki__whoami']);
changes = cara.changes;
assert.equal(await cara.call('tracker__whoami'), 'cara@tracker whoami');
await signingIn;
await eventually('the list to change', () => cara.changes > changes);
assert.deepEqual(await cara.tools(), allTools);

// A token with no user is nobody upstream.
const nobody = await connect(overHTTP(gate, nobodyToken));
assert.match(await nobody.call('tracker__whoami'), /names no user/);
assert.match(await nobody.call('wiki__whoami'), /X-User needs caller.user/);
process.exit();

// Real issuers, and an MCP server on the official SDK, each on a port of 127.0.0.1 under TLS.
import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { appendFileSync, readFileSync } from 'node:fs';
import { createServer } from 'node:https';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';

import * as sdk from '@modelcontextprotocol/server';
import Provider from 'oidc-provider';

/** @returns {Promise<{server: import('node:https').Server, url: string}>} */
async function listen() {
  const server = createServer({ cert: readFileSync('cert'), key: readFileSync('key') }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  return { server, url: `https://127.0.0.1:${server.address().port}` };
}

/**
 * Starts an issuer at which anyone signs in by name, and clients register themselves.
 * @param {object} api what its access tokens are for
 * @param {object} settings
 * @returns {Promise<Provider>}
 */
async function startIssuer(api, { resource, ...settings }) {
  const { server, url } = await listen();
  const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).privateKey.export({ format: 'jwk' });
  const provider = new Provider(url, {
    jwks: { keys: [{ ...key, kid: randomUUID() }] },
    cookies: { keys: [randomUUID()] },
    scopes: ['openid', 'offline_access', ...api.scope.split(' ')],
    features: {
      registration: { enabled: true },
      revocation: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo(_, asked) {
          if (asked !== resource) throw new Error(`there is no resource ${asked}`);
          return api;
        },
      },
    },
    ...settings,
  });
  server.on('request', provider.callback());
  return provider;
}

/**
 * Starts the company's issuer, which gives JWTs for the gate and signs people in to its console.
 * @param {string} gate
 * @returns {Promise<Provider>}
 */
export function startCompany(gate) {
  return startIssuer({ scope: 'tollbar-agent', accessTokenFormat: 'jwt' }, {
    resource: `${gate}/mcp`,
    clients: [
      { client_id: 'console', client_secret: 'console-secret', redirect_uris: [`${gate}/console/oidc/callback`] },
    ],
    claims: { openid: ['sub', 'roles'] },
    conformIdTokenClaims: false,
    findAccount: (_, sub) => ({
      accountId: sub,
      claims: () => ({ sub, roles: sub === 'boss' ? ['tollbar-approver'] : [] }),
    }),
  });
}

/**
 * Starts a tracker with an issuer of its own. Every token that it gives out is added to the file `issued`.
 * The first access token of the account `brief` lasts two seconds. The tool `close` needs the scope `write`.
 */
export async function startTracker() {
  const { server, url } = await listen();
  const resource = `${url}/mcp`;
  const tracker = { url: resource, ran: [], refreshes: 0, latest: {}, isOld: false };
  const isBrief = (ctx, token) => token.accountId === 'brief' && ctx.oidc.params.grant_type === 'authorization_code';
  const issuer = await startIssuer({ scope: 'read write' }, {
    resource,
    ttl: { AccessToken: (ctx, token) => (isBrief(ctx, token) ? 2 : 3600) },
  });
  issuer.on('grant.success', (ctx) => {
    appendFileSync('issued', `${ctx.body.access_token}\n${ctx.body.refresh_token}\n`);
    tracker.refreshes += ctx.oidc.params.grant_type === 'refresh_token';
    tracker.latest[ctx.oidc.entities.AccessToken.accountId] = ctx.oidc.entities.AccessToken;
  });
  tracker.dropAccessToken = (account) => tracker.latest[account].destroy();
  tracker.revoke = async (account) => {
    const { grantId } = tracker.latest[account];
    await issuer.AccessToken.revokeByGrantId(grantId);
    await issuer.RefreshToken.revokeByGrantId(grantId);
  };

  const verifier = {
    async verifyAccessToken(token) {
      const found = await issuer.AccessToken.find(token);
      if (found?.aud !== resource || found.isExpired) {
        throw new sdk.OAuthError(sdk.OAuthErrorCode.InvalidToken, 'unknown');
      }
      const extra = { account: found.accountId };
      return { token, clientId: found.clientId, scopes: [...found.scopes], expiresAt: found.exp, extra };
    },
  };
  const resourceMetadataUrl = sdk.getOAuthProtectedResourceMetadataUrl(new URL(resource));
  const mcp = mcpHandler(['whoami', 'close', 'pay'], (tool, ctx) => {
    tracker.ran.push(`${ctx.http.authInfo.extra.account} ${tool}`);
    return tracker.ran.at(-1);
  });
  serve(server, url, async (request) => {
    if (request.url === resourceMetadataUrl) {
      return Response.json({ resource, authorization_servers: [issuer.issuer], scopes_supported: ['read'] });
    }
    const body = await request.clone().json().catch(() => null);
    const requiredScopes = body?.params?.name === 'close' ? ['read', 'write'] : ['read'];
    const authInfo = await sdk.requireBearerAuth({ verifier, requiredScopes, resourceMetadataUrl })(request);
    return authInfo instanceof Response ? authInfo : mcp(request, { authInfo }, tracker.isOld);
  });
  return tracker;
}

/**
 * Starts a server that trusts the header X-User, at /mcp, and refuses everyone at any other path.
 * @returns {Promise<string>} its origin
 */
export async function startWiki() {
  const { server, url } = await listen();
  const mcp = mcpHandler(['whoami'], (_, ctx) => ctx.http.req.headers.get('X-User'));
  serve(server, url, (request) => (request.url === `${url}/mcp` ? mcp(request) : new Response(null, { status: 401 })));
  return url;
}

/**
 * Serves tools in both eras of the protocol. In the older one, a request needs the session of a handshake.
 * @param {string[]} tools
 * @param {(tool: string, ctx: object) => string} run
 */
function mcpHandler(tools, run) {
  const build = () => {
    const server = new sdk.McpServer({ name: 'upstream', version: '1' });
    for (const tool of tools) {
      server.registerTool(tool, {}, (ctx) => ({ content: [{ type: 'text', text: run(tool, ctx) }] }));
    }
    return server;
  };
  const modern = sdk.createMcpHandler(build, { legacy: 'reject' });
  const sessions = new Map();
  return async (request, options, isOld) => {
    if (!isOld && !(await sdk.isLegacyRequest(request.clone()))) return modern.fetch(request, options);
    let transport = sessions.get(request.headers.get('Mcp-Session-Id'));
    if (!transport) {
      transport = new sdk.WebStandardStreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => sessions.set(id, transport),
      });
      await build().connect(transport);
    }
    return transport.handleRequest(request, options);
  };
}

/**
 * @param {import('node:https').Server} server
 * @param {string} url
 * @param {(request: Request) => Response | Promise<Response>} handle
 */
function serve(server, url, handle) {
  server.on('request', async (incoming, outgoing) => {
    const { method, headers } = incoming;
    const body = method === 'POST' ? Readable.toWeb(incoming) : null;
    const response = await handle(new Request(url + incoming.url, { method, headers, body, duplex: 'half' }));
    outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
    await pipeline(response.body ?? [], outgoing).catch(() => {}); // the gate has closed a stream
  });
}

// oidc-provider, set up as an operator would for MCP. Arguments: its node_modules, and the door's client secret.
import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";

const [modules, secret] = process.argv.slice(2);
const { default: Provider } = createRequire(`${modules}/`)("oidc-provider");

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const issuer = `http://127.0.0.1:${server.address().port}`;
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(issuer, {
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  scopes: ["openid", "offline_access", "read"],
  clients: [
    { client_id: "door", client_secret: secret, grant_types: ["client_credentials"], response_types: [] },
  ],
  extraTokenClaims: () => ({ realm: { groups: ["engineers", "admin"] }, tenant: "acme" }),
  features: {
    clientCredentials: { enabled: true },
    registration: { enabled: true },
    resourceIndicators: {
      getResourceServerInfo: (_, resource) => ({ scope: "read", audience: resource, accessTokenFormat: "jwt" }),
    },
  },
});
server.on("request", provider.callback());
console.log(issuer);

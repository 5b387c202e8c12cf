"""A small issuer, and an MCP app that wants its tokens."""

import base64
import hashlib
import json
import secrets
import threading
import time
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from joserfc import jwk, jws

from tests.door import MODERN

AUDIENCE = "fleetdoor"
CLIENT_ID, CLIENT_SECRET = "door", "s3cret +:%/&secret"
EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"


class Request(NamedTuple):
    path: str
    query: dict
    headers: object
    body: bytes

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


class Server(ThreadingHTTPServer):
    """A route takes a `Request` and returns (status, body) or (status, body, headers)."""

    request_queue_size = 512

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.routes = {}
        self.requests = []
        self.down = False
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def asked(self, path):
        return [request for request in self.requests if request.path == path]

    def server_close(self):
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("content-length", 0)))
        request = Request(url.path, dict(parse_qsl(url.query)), self.headers, body)
        self.server.requests.append(request)
        route = self.server.routes.get(url.path, lambda _: (404, {}))
        status, content, *extra = (503, {}) if self.server.down else route(request)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            fixed = {"Content-Type": "application/json", "Content-Length": len(content), "Connection": "close"}
            for name, value in (fixed | dict(*extra)).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_POST = do_DELETE = do_GET

    def log_message(self, *_):
        pass


@cache
def key(kid, kind="EC", size="P-256"):
    return jwk.generate_key(kind, size, {"kid": kid})


def unpadded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def claims_of(token):
    return json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))


class Issuer(Server):
    """It signs in "ada" without asking, rotates refresh tokens, and ends every login when one is used twice."""

    def __init__(self, path=""):
        super().__init__()
        self.url = self.origin + path
        self.keys = [key("first")]
        self.person = "ada"
        self.life = 3600
        self.answer = {}  # laid over each token response
        self.redirect = {}  # laid over each authorization response; None removes a member
        self.gate = threading.Event()  # token responses wait for it
        self.gate.set()
        self.clients = {CLIENT_ID: CLIENT_SECRET, "public": None}
        self.codes, self.refresh_tokens = {}, {}
        self.metadata = {
            "issuer": self.url,
            "jwks_uri": f"{self.origin}/jwks",
            "authorization_endpoint": f"{self.origin}/authorize",
            "token_endpoint": f"{self.origin}/token",
            "registration_endpoint": f"{self.origin}/register",
            "code_challenge_methods_supported": ["S256"],
            "token_endpoint_auth_methods_supported": ["none", "client_secret_basic"],
            "authorization_response_iss_parameter_supported": True,
        }
        self.routes = {
            f"{path}/.well-known/openid-configuration": lambda _: (200, self.metadata),
            "/jwks": lambda _: (200, {"keys": [each.as_dict(private=False) for each in self.keys]}),
            "/authorize": self._authorize,
            "/register": self._register,
            "/token": self._token,
        }

    def mint(self, key=None, header=None, **claims):
        """A claim or header member that is None is left out."""
        key = key or self.keys[0]
        usual = {"iss": self.url, "aud": AUDIENCE, "sub": "ada", "exp": time.time() + 3600, "jti": secrets.token_hex()}
        header = _present({"alg": "ES256", "kid": key.kid} | (header or {}))
        registry = jws.JWSRegistry(algorithms=[header["alg"]], strict_check_header=False)
        return jws.serialize_compact(header, json.dumps(_present(usual | claims)), key, registry=registry)

    @property
    def grants(self):
        return [request.form["grant_type"] for request in self.asked("/token")]

    def _register(self, request):
        method, client = json.loads(request.body)["token_endpoint_auth_method"], secrets.token_hex(4)
        self.clients[client] = None if method == "none" else secrets.token_hex()
        return 201, _present({"client_id": client, "client_secret": self.clients[client]})

    def _authorize(self, request):
        self.codes[code := secrets.token_hex()] = request.query
        answer = _present({"code": code, "state": request.query["state"], "iss": self.url} | self.redirect)
        return 302, {}, {"Location": f"{request.query['redirect_uri']}?{urlencode(answer)}"}

    def _token(self, request):
        form = request.form
        client, secret = form.get("client_id"), form.get("client_secret")
        if basic := request.headers.get("authorization"):
            client, secret = map(unquote, base64.b64decode(basic.removeprefix("Basic ")).decode().split(":"))
        if self.clients.get(client, "") != secret:
            return 401, {"error": "invalid_client", "error_description": f"{secret} is wrong"}
        if not (subject := self._subject(form, client)):
            return 400, {"error": "invalid_grant"}
        access = self.mint(sub=subject, aud=form["resource"], exp=time.time() + 3600)
        answer = {"access_token": access, "token_type": "Bearer", "expires_in": self.life}
        if form["grant_type"] in ("authorization_code", "refresh_token"):
            answer["refresh_token"] = secrets.token_hex()
            self.refresh_tokens[answer["refresh_token"]] = subject
        self.gate.wait(60)
        return 200, _present(answer | self.answer)

    def _subject(self, form, client):
        match form["grant_type"]:
            case "client_credentials":
                return client
            case "authorization_code":
                asked = self.codes.pop(form["code"])
                proof = unpadded(hashlib.sha256(form["code_verifier"].encode()).digest())
                sent = (proof, form["redirect_uri"], client)
                return sent == (asked["code_challenge"], asked["redirect_uri"], asked["client_id"]) and self.person
            case "refresh_token":
                return self.refresh_tokens.pop(form["refresh_token"], None) or self.refresh_tokens.clear()
        return claims_of(form["subject_token"])["sub"]


def _present(members):
    return {name: value for name, value in members.items() if value is not None}


class App(Server):
    """Its one tool, `whoami`, names the subject of the token. It checks the audience, and not the signature."""

    def __init__(self, issuer_url):
        super().__init__()
        self.url = f"{self.origin}/mcp"
        self.revoked = set()
        self.error = None
        self.challenge = f'Bearer resource_metadata="{self.origin}/about"'
        self.metadata = {"resource": self.url, "authorization_servers": [issuer_url], "scopes_supported": ["read"]}
        self.routes = {"/about": lambda _: (200, self.metadata), "/mcp": self._serve}

    @property
    def tokens(self):
        """Each that it has been shown, in order."""
        sent = (request.headers.get("authorization") for request in self.requests)
        return list(dict.fromkeys(line.removeprefix("Bearer ") for line in sent if line))

    def _serve(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if not token or token in self.revoked or claims_of(token)["aud"] != self.url:
            return 401, {}, {"WWW-Authenticate": self.challenge}
        message = json.loads(request.body)
        if self.error:
            return 200, {"jsonrpc": "2.0", "id": message["id"], "error": self.error}
        result = {
            "server/discover": {"supportedVersions": [MODERN], "capabilities": {"tools": {}}},
            "tools/list": {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [{"type": "text", "text": claims_of(token)["sub"]}]},
        }[message["method"]]
        return 200, {"jsonrpc": "2.0", "id": message["id"], "result": result | {"resultType": "complete"}}
